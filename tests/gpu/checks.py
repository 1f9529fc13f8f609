"""What run.py checks and measures. Each returns what it found, or raises AssertionError."""

import difflib
import statistics
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from cases import CASES, Case, huge, overlap, shapes
from harness import PROGRAM, double_backend
from rig import PROGRAMS, Rig, sums
from tracegen import Trace

MIB = 2**20
MOST_RANKS_ON_ONE_GPU = 3  # they take turns, at many milliseconds an op
LOOP_TARGET = 1.02
OPS_AHEAD = 128
MODES = ("--kernels off", "--graph", "--graph --kernels off", "--timer host", "--step-only")
ONE_RANK_DELAYED = "--graph --inject delay:rank=1,ms=1"  # only its graph differs from the bare one


def check_case(rig: Rig, case: Case, options: str = "") -> str:
    def build(world_size: int) -> Trace:
        trace = case.build(world_size)
        for call in (call for rank in range(world_size) for call in trace.calls(rank)):
            if call.dtype.startswith("float8") and not rig.reduces_float8:
                call.dtype = "uint8"
        return trace

    kernels = [] if "--kernels" in options else ["--kernels", "on"]
    folder = Path(tempfile.mkdtemp(dir=rig.folder))
    verify = Case(build, case.world_size).run(rig, folder, *kernels, *options.split())["verify"]
    return f"{verify['ops']} ops, {verify['bytes'] / MIB:.1f} MiB verified"


def check_fault(rig: Rig, options: str) -> str:
    outcome = rig.replay(sums(2, MIB, MIB, MIB), "--inject", "flip:op=1,rank=1", *options.split())
    failures = outcome.expect(3).json["verify"]["failures"]
    assert [(failure["rank"], failure["index"]) for failure in failures] == [(1, 1)], failures
    return "one flipped bit was found at its op and rank"


def check_answers(rig: Rig) -> str:
    """The double is only as good as its likeness to the real libraries."""
    doubled = double_backend().env | {"COLLREPLAY_NCCL_LIBRARY": ""}
    if not rig.reduces_float8:
        doubled["DOUBLE_SM"] = "80"
    ours, theirs = (rig.execute(PROGRAMS / "answers", env=env).expect().out for env in (doubled, {}))
    lines = [[x for x in out.splitlines() if "NCCL " not in x and x] for out in (ours, theirs)]
    changes = list(difflib.unified_diff(lines[0], lines[1], "the double", "this GPU", n=1, lineterm=""))
    assert not changes, "\n".join(changes)
    other = "itself, which proves nothing" if rig.name == "double" else "the real libraries"
    return f"the double gives the same {len(lines[0])} answers as {other}"


def check_doctor(rig: Rig) -> str:
    rig.execute(PROGRAM, "doctor", "--backend", "nccl").expect()
    return "doctor finds nothing amiss"


def check_too_few_gpus(rig: Rig) -> str:
    folder = sums(rig.gpus + 1, 4).write(Path(tempfile.mkdtemp(dir=rig.folder)))
    err = rig.execute(PROGRAM, "run", "--backend", "nccl", folder).expect(5).err
    assert "--share-gpus" in err, err
    return "more ranks than GPUs are refused"


def check_absent_network(rig: Rig) -> str:
    """--net-plugin relies on this to rule out a fallback."""
    err = rig.replay(sums(1, 4), "--env", "NCCL_NET=Absent").expect(5).err
    assert "ncclCommInitRank: invalid usage" in err, err
    return "NCCL does not start without the network that it was told to use"


def check_hang(rig: Rig) -> str:
    """The other rank's GPU is left waiting inside NCCL's kernel."""
    outcome = rig.replay(sums(2, 4, 4, 4), "--timeout", 10, "--inject", "hang:op=1,rank=1,pass=1").expect(4)
    assert outcome.json["suspect_ranks"] == [1], outcome.err
    return "a rank that never arrives is named"


def check_crash(rig: Rig) -> str:
    err = rig.replay(sums(2, 4, 4, 4), "--inject", "crash:op=1,rank=1,pass=1").expect(5).err
    assert "rank 1" in err, err
    return "a rank that dies is named"


def check_delay(rig: Rig, timer: str) -> str:
    """One rank, so that no turn on a shared GPU blurs the figure."""
    classes = rig.replay(sums(1, 4, 8, 12), "--timer", timer, "--inject", "delay:op=1,ms=5").expect().json
    us = {entry["bytes"]: entry["latency_us"]["p50"] for entry in classes["classes"]}
    found = f"5000 us planted, {us[8]:.0f} us shown, {max(us[4], us[12]):.0f} us in its neighbours"
    assert us[8] >= 4950, found
    assert rig.name == "double" or (us[8] <= 5500 and max(us[4], us[12]) <= 500), found
    return found


def check_gaps(rig: Rig) -> str:
    trace = sums(1, 4)
    for _ in range(10):
        trace.compute(2000)
        trace.all_reduce(1)
    step_us = rig.replay(trace, "--pace", "trace", "--kernels", "on").expect().json["step_us"]["p50"]
    found = f"20000 us of gaps took {step_us:.0f} us"
    assert step_us >= 19800 and (rig.name == "double" or step_us <= 22000), found
    return found


def check_overlapped_gap(rig: Rig) -> str:
    trace = Trace(1)
    pending = trace.all_reduce(1, wait=False)
    trace.compute(10000)
    trace.wait(pending)
    trace.all_reduce(1)
    summary = rig.replay(trace, "--pace", "trace", "--inject", "delay:op=0,ms=8").expect().json
    step_us = summary["step_us"]["p50"]
    found = f"an op of 8000 us beside a gap of 10000 us took {step_us:.0f} us"
    assert step_us >= 9900 and (rig.name == "double" or step_us <= 11000), found
    return found


def measure_events(rig: Rig) -> str:
    pair = rig.floor(1, "events")
    return f"an empty pair costs the host {pair['host_us']:.2f} us and reads {pair['reads_us']:.2f} us"


def measure_queue(rig: Rig) -> str:
    launches = rig.floor(1, "queue")["launches"]
    found = f"a busy stream takes {launches} timed launches, and the back end runs {OPS_AHEAD} ahead"
    assert rig.name == "double" or launches > OPS_AHEAD, found
    return found


def measure_kernels(rig: Rig) -> str:
    size = (4 if rig.name == "double" else 1024) * MIB
    us = rig.floor(1, "kernels", size)
    ratios = ", ".join(f"{name} {us[f'{name}_us'] / us['copy_us']:.2f}x" for name in ("fill", "check"))
    return f"{size // MIB} MiB: {ratios} the time of a device copy ({us['copy_us']:.0f} us)"


def measure_loop(rig: Rig, size: int, ops: int) -> str:
    counts = rig.name != "double" and rig.gpus > 1
    ours, bare = [], []
    for _ in range(3 if counts else 1):
        trace = sums(2, *[size] * (ops if counts else 2))
        summary = rig.replay(trace, "--step-only", "--verify", "off", "--iters", 5).expect().json
        tuning = {key: value for key, value in summary["environment"].items() if key.startswith("NCCL_")}
        ours.append(summary["step_us"]["p50"])
        bare.append(rig.floor(2, "loop", size, len(trace.calls(0)), env=tuning)["step_us"])
    ratio = statistics.median(ours) / statistics.median(bare)
    verdict = f"{'meets' if ratio <= LOOP_TARGET else 'MISSES'} the target of {LOOP_TARGET}x"
    found = f"step {ratio:.3f}x a bare NCCL loop ({statistics.median(bare):.0f} us)"
    return f"{found}; {verdict if counts else 'the target needs two real GPUs'}"


def checks(rig: Rig) -> Iterator[tuple[str, Callable[[], str]]]:
    """The quickest and most telling come first, in case time runs out."""
    cases = [case for case in CASES if case.world_size <= max(rig.gpus, MOST_RANKS_ON_ONE_GPU)]
    cases.sort(key=lambda case: case.world_size)
    yield from ((case.name, partial(check_case, rig, case)) for case in cases if case.world_size <= 2)
    yield "answers", partial(check_answers, rig)
    yield "events", partial(measure_events, rig)
    yield "queue", partial(measure_queue, rig)
    yield "kernels", partial(measure_kernels, rig)
    yield "gaps", partial(check_gaps, rig)
    yield "gaps, overlapped", partial(check_overlapped_gap, rig)
    for timer in ("device", "host"):
        yield f"delay --timer {timer}", partial(check_delay, rig, timer)
    for options in ("--kernels on", "--kernels off", "--graph"):
        yield f"fault {options}", partial(check_fault, rig, options)
    for options in MODES:
        yield f"overlap-2 {options}", partial(check_case, rig, Case(overlap, 2), options)
    yield "shapes-2 --graph", partial(check_case, rig, Case(shapes, 2), "--graph")
    yield "overlap-2 --graph, one delayed", partial(check_case, rig, Case(overlap, 2), ONE_RANK_DELAYED)
    yield "overlap-2 non-blocking", partial(check_case, rig, Case(overlap, 2), "--env NCCL_COMM_BLOCKING=0")
    yield "doctor", partial(check_doctor, rig)
    yield "too few GPUs", partial(check_too_few_gpus, rig)
    yield "absent network", partial(check_absent_network, rig)
    yield "crash", partial(check_crash, rig)
    yield "hang", partial(check_hang, rig)
    for size, ops in [(MIB, 2)] if rig.name == "double" else [(MIB, 1000), (64 * MIB, 50)]:
        yield f"loop-{size // MIB}M", partial(measure_loop, rig, size, ops)
    yield from ((case.name, partial(check_case, rig, case)) for case in cases if case.world_size > 2)
    if rig.name != "double" and rig.gpu_bytes * min(rig.gpus, 2) >= 14 * 2**30:
        yield "huge-2", partial(check_case, rig, Case(huge, 2))
