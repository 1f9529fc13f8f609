"""How often the gate is right on real launches, and what collecting results costs rank 0."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

from measure import PROGRAMS, Plan, Row, timed

# isort: split
from harness import MPI, collreplay
from tracegen import Trace

SLOWED = "all_gather"


def four_classes(plan: Plan) -> Path:
    job = Trace(2)
    job.all_reduce(1 << 19)
    job.all_gather(1 << 19)
    job.reduce_scatter(1 << 16)
    job.all_to_all(1 << 16)
    return job.write(plan.folder / "job")


def verdict_of(*words: object) -> Any:
    outcome = collreplay(*words, "--json", limit_s=3600)
    assert outcome.code in (0, 1, 6), outcome.err
    verdict = outcome.json
    print(
        f"{words[0]}, {verdict['new']['launches']} launches: {verdict['verdict']}: {verdict['reason']}",
        file=sys.stderr,
    )
    return verdict


def slowed_class(summary: Any) -> Any:
    return next(row for row in summary["classes"] if row["kind"] == SLOWED)


def count(verdicts: list[Any], wanted: str) -> int:
    return sum(verdict["verdict"] == wanted for verdict in verdicts)


def unchanged(trace: Path, runs: int) -> Iterator[Row]:
    verdicts = [verdict_of("ab", trace, *MPI.options) for _ in range(runs)]
    yield Row(
        f"{runs} `ab` on an unchanged set-up: regressions", count(verdicts, "regression"), "runs", most=1
    )
    yield Row("Passes", count(verdicts, "pass"), "runs", least=runs * 26 // 30)
    yield Row(
        "Median launches a side", median(verdict["new"]["launches"] for verdict in verdicts), "launches"
    )


def stored(trace: Path, runs: int) -> Iterator[Row]:
    """Each run is held against the one before it."""
    files = [trace.parent / f"{run}.results" for run in range(runs + 1)]
    for file in files:
        MPI.run(trace, "--launches", 20, "--iters", 100, "-o", file, limit_s=3600).expect()
    verdicts = [verdict_of("compare", *files[run : run + 2]) for run in range(runs)]
    work = f"{runs} `compare` on an unchanged set-up, 20 launches a side: regressions"
    yield Row(work, count(verdicts, "regression"), "runs", most=1)
    yield Row("Passes", count(verdicts, "pass"), "runs")


def slowed(trace: Path, runs: int, percent: int) -> list[Any]:
    library = ("--new-env", f"LD_PRELOAD={PROGRAMS / 'libslow_all_gather.so'}")
    return [
        verdict_of("ab", trace, *MPI.options, *library, "--new-env", f"SLOWER_PERCENT={percent}")
        for _ in range(runs)
    ]


def slowdowns(trace: Path, runs: int) -> Iterator[Row]:
    verdicts = slowed(trace, runs, 20)
    rows = [slowed_class(verdict) for verdict in verdicts]
    caught = sum(
        SLOWED in one["reason"] and row["verdict"] == "regression"
        for one, row in zip(verdicts, rows, strict=True)
    )
    yield Row(f"{runs} `ab` with one class made 20% slower: caught and named", caught, "runs", least=runs - 1)
    yield Row("The class's time before", median(row["old_us"] for row in rows), "µs", least=100)
    yield Row("Its median measured change", median(row["change_percent"] for row in rows), "%")
    verdicts = slowed(trace, runs, 10)
    yield Row(f"{runs} `ab` with it made 10% slower: passes", count(verdicts, "pass"), "runs", most=1)
    yield Row("Regressions", count(verdicts, "regression"), "runs")
    yield Row(
        "Its median measured change", median(slowed_class(one)["change_percent"] for one in verdicts), "%"
    )


def straggler(trace: Path, runs: int) -> Iterator[Row]:
    def replay(*options: str) -> Any:
        return MPI.run(trace, "--iters", 50, "--json", *options).expect().json

    pairs = [(replay(), replay("--inject", f"late:kind={SLOWED},rank=1,ms=2")) for _ in range(runs)]

    def rise_ms(key: str) -> float:
        rises_us = [slowed_class(late)[key]["p50"] - slowed_class(plain)[key]["p50"] for plain, late in pairs]
        return float(median(rises_us)) / 1000

    named = sum(late["straggler_ranks"] == [1] for _, late in pairs)
    yield Row(f"{runs} runs with a rank 2 ms late: it alone is the straggler", named, "runs", least=runs)
    yield Row("The rise in the op's skew", rise_ms("skew_us"), "ms", least=1.8, most=2.4)
    yield Row("The rise in its transfer", rise_ms("transfer_us"), "ms", most=0.2)
    yield Row(
        "Stragglers without the fault", sum(bool(plain["straggler_ranks"]) for plain, _ in pairs), "runs"
    )


def gate(plan: Plan) -> Iterator[Row]:
    """Five repeats give 30 runs of `ab` unchanged, and 20 of the rest. Verdicts go to standard error."""
    trace = four_classes(plan)
    yield from unchanged(trace, 6 * plan.repeats)
    yield from slowdowns(trace, 4 * plan.repeats)
    yield from stored(trace, 4 * plan.repeats)
    yield from straggler(trace, 4 * plan.repeats)


def collecting(plan: Plan) -> Iterator[Row]:
    for ranks in (64, 1024, 16384):
        cost = json.loads(timed(PROGRAMS / "bench_collect", ranks, 200 * plan.scale).out)
        work = f"Collecting a pass of {cost['ops']} ops from {ranks:,} ranks, beside summing its times"
        yield Row(work, cost["pass_ms"], "ms", cost["floor_ms"])
        yield Row(
            "Opening the collector, and summing up and encoding at the end",
            cost["open_ms"] + cost["finish_ms"],
            "ms",
        )
        yield Row("Memory for it, beyond the schedule", cost["peak_mib"], "MiB")
