"""What the nccl back end costs the host for each op, with NCCL's and CUDA's per-op calls made empty."""

import json
import shutil
import sys
from collections.abc import Iterator
from statistics import median

from measure import Plan, Row, timed

# isort: split
from harness import DOUBLE

HOST_COST = DOUBLE.parent / "host_cost"


def instructions_per_op(plan: Plan, mode: str) -> float:
    counts = plan.folder / "callgrind.out"
    valgrind = (
        "valgrind",
        "--tool=callgrind",
        "--toggle-collect=replay_pass*",
        f"--callgrind-out-file={counts}",
    )
    ops = int(json.loads(timed(*valgrind, HOST_COST, mode, 5000).out)["ops"])
    return int(counts.read_text().split("totals:")[1].split()[0]) / ops


def host_cost(plan: Plan) -> Iterator[Row]:
    if not HOST_COST.exists():
        print("skipped: this build has no nccl back end", file=sys.stderr)
        return
    for mode in ("timed", "step-only"):
        runs = [json.loads(timed(HOST_COST, mode, 20_000 * plan.scale).out) for _ in range(plan.repeats)]
        work = f"nccl, {'each op timed' if mode == 'timed' else mode}, with empty library calls"
        yield Row(f"{work}; host time an op", median(run["ns_per_op"] for run in runs) / 1000, "µs", most=0.3)
        if shutil.which("valgrind"):
            yield Row(f"{work}; an op", instructions_per_op(plan, mode), "instructions")
        else:
            print("skipped: counting instructions needs valgrind", file=sys.stderr)
        yield Row(f"{work}; an op", runs[0]["cuda_calls_per_op"], "CUDA calls")
        slips = max(run["allocations"] + run["device_waits"] for run in runs)
        yield Row(f"{work}; allocating or synchronizing", slips, "calls", most=0)
