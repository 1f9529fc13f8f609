#!/usr/bin/env python3
"""Runs the end-to-end cases on real GPUs, and measures the nccl back end beside its floors.

Exits 0 if every check passed, 1 if one failed, 5 without a GPU, and 6 if time ran out before the last one.
The build is $COLLREPLAY_BUILD, or ./build. Only the standard library.
"""

import argparse
import fnmatch
import importlib.util
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from cases import CASES, Case, huge, overlap, shapes  # noqa: E402
from harness import BUILD, MPIRUN, Backend, Outcome, double_backend, execute  # noqa: E402
from tracegen import Trace  # noqa: E402

FLOOR = BUILD / "tests" / "gpu" / "floor"
MIB = 2**20
MOST_RANKS_ON_ONE_GPU = 3  # they take turns, at many milliseconds an op
LOOP_TARGET = 1.02
MODES = ("--kernels off", "--graph", "--graph --kernels off", "--timer host", "--step-only")
ONE_RANK_DELAYED = "--graph --inject delay:rank=1,ms=1"  # only its graph differs from the bare one


@dataclass
class Rig(Backend):
    """The machine under test. Nothing that it starts outlasts the deadline."""

    folder: Path
    deadline: float
    gpus: int = 0
    gpu_bytes: int = 0
    reduces_float8: bool = False

    def left_s(self) -> float:
        return self.deadline - time.monotonic()

    def run(self, *words: object, env: dict[str, str] | None = None, limit_s: float = 300) -> Outcome:
        return super().run(*words, env=env, limit_s=min(limit_s, self.left_s()))

    def replay(self, trace: Trace, *options: object) -> Outcome:
        return self.run(trace.write(Path(tempfile.mkdtemp(dir=self.folder))), "--json", *options)

    def floor(self, ranks: int, *words: object, env: dict[str, str] | None = None) -> Any:
        command = (*MPIRUN, "--bind-to", "none", "--timeout", 60, "-n", ranks, FLOOR, *words)
        outcome = execute(*command, env=self.env | (env or {}), limit_s=self.left_s()).expect()
        # NCCL_DEBUG writes to standard output too.
        return replace(outcome, out=next(x for x in outcome.out.splitlines() if x.startswith("{"))).json


def nccl_from_pip() -> dict[str, str]:
    package = importlib.util.find_spec("nvidia")
    for folder in (package.submodule_search_locations or []) if package else []:
        library = Path(folder) / "nccl" / "lib" / "libnccl.so.2"
        if library.exists() and "COLLREPLAY_NCCL_LIBRARY" not in os.environ:
            return {"COLLREPLAY_NCCL_LIBRARY": str(library)}
    return {}


def sums(world_size: int, *sizes: int) -> Trace:
    trace = Trace(world_size)
    for size in sizes:
        trace.all_reduce(size // 4)
    return trace


def identify(rig: Rig) -> None:
    """Prints the versions, and learns what the GPUs can do."""
    summary = rig.replay(sums(1, 4)).expect().json
    device = rig.floor(1, "device")
    rig.gpus, rig.gpu_bytes = device["gpus"], device["bytes"]
    rig.reduces_float8 = device["capability"] >= 90 and device["nccl"] >= 22400
    print(f"collreplay {summary['version']}, {summary['environment']['mpi']}")
    print(f"{rig.gpus} x {summary['backend_description']}")
    if rig.name == "double":
        print("This is a rehearsal on the test double: its times say nothing of a GPU.")
    if not rig.reduces_float8:
        print("This GPU or NCCL has no fp8 reductions, so the cases use uint8 in their place.")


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


def measure_events(rig: Rig) -> str:
    pair = rig.floor(1, "events")
    return f"an empty pair costs the host {pair['host_us']:.2f} us and reads {pair['reads_us']:.2f} us"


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
    yield "events", partial(measure_events, rig)
    yield "kernels", partial(measure_kernels, rig)
    yield "gaps", partial(check_gaps, rig)
    for timer in ("device", "host"):
        yield f"delay --timer {timer}", partial(check_delay, rig, timer)
    for options in ("--kernels on", "--kernels off", "--graph"):
        yield f"fault {options}", partial(check_fault, rig, options)
    for options in MODES:
        yield f"overlap-2 {options}", partial(check_case, rig, Case(overlap, 2), options)
    yield "shapes-2 --graph", partial(check_case, rig, Case(shapes, 2), "--graph")
    yield "overlap-2 --graph, one delayed", partial(check_case, rig, Case(overlap, 2), ONE_RANK_DELAYED)
    for size, ops in [(MIB, 2)] if rig.name == "double" else [(MIB, 1000), (64 * MIB, 50)]:
        yield f"loop-{size // MIB}M", partial(measure_loop, rig, size, ops)
    yield from ((case.name, partial(check_case, rig, case)) for case in cases if case.world_size > 2)
    if rig.name != "double" and rig.gpu_bytes * min(rig.gpus, 2) >= 14 * 2**30:
        yield "huge-2", partial(check_case, rig, Case(huge, 2))


def attempt(rig: Rig, name: str, check: Callable[[], str]) -> str:
    began = time.monotonic()
    verdict, found = "not run", "time ran out"
    try:
        if rig.left_s() > 1:
            verdict, found = "pass", check()
    except subprocess.TimeoutExpired:
        pass
    except AssertionError as failure:
        verdict, found = "FAIL", str(failure)[-3000:]
    print(f"{verdict:8}{name:34}{time.monotonic() - began:5.1f} s  {found}", flush=True)
    return verdict


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--double", action="store_true", help="rehearse on the test double")
    parser.add_argument("--only", metavar="PATTERN", action="append", help="run checks with such a name")
    parser.add_argument("--seconds", type=float, default=290, help="stop after this long (290)")
    arguments = parser.parse_args()
    name, env = ("double", double_backend().env) if arguments.double else ("gpu", nccl_from_pip())
    options = ("--backend", "nccl", "--share-gpus", "--timeout", "40")
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(name, options, env, Path(folder), time.monotonic() + arguments.seconds)
        try:
            identify(rig)
        except (AssertionError, subprocess.TimeoutExpired) as failure:
            print(f"the nccl back end does not start here: {failure}", file=sys.stderr)
            return 5
        patterns = arguments.only or ["*"]
        chosen = [item for item in checks(rig) if any(fnmatch.fnmatch(item[0], p) for p in patterns)]
        if not chosen:
            parser.error("no check has such a name")
        verdicts = [attempt(rig, *item) for item in chosen]
    print(", ".join(f"{verdicts.count(verdict)} {verdict}" for verdict in ("pass", "FAIL", "not run")))
    return 1 if "FAIL" in verdicts else 6 if "not run" in verdicts else 0


if __name__ == "__main__":
    sys.exit(main())
