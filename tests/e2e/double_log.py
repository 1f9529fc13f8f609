"""Replays a trace on the double, and reads what the double saw."""

import json
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from harness import Backend, Outcome
from tracegen import Trace


@dataclass
class Replay:
    outcome: Outcome
    folder: Path

    @property
    def summary(self) -> Any:
        return self.outcome.expect().json

    def noted(self, words: str) -> bool:
        return any(words in note for note in self.summary["notes"])

    def lines(self, key: str, rank: int = 0) -> list[dict[str, Any]]:
        lines = map(json.loads, (self.folder / f"{rank}.jsonl").read_text().splitlines())
        return [line for line in lines if key in line]

    def calls(self) -> list[str]:
        """Rank 0's calls of CUDA, NCCL and the kernels, in order."""
        return [line["call"] for line in self.lines("call")]

    def work(self, name: str) -> list[dict[str, Any]]:
        """What ran on rank 0's streams under this name, earliest first."""
        return sorted((w for w in self.lines("work") if w["work"] == name), key=lambda w: w["start_ns"])


def replay(double: Backend, parent: Path, trace: Trace, *options: object, **env: object) -> Replay:
    """One verified pass and one timed, unless `options` say otherwise."""
    folder = Path(mkdtemp(dir=parent))
    words = (trace.write(folder / "trace"), "--json", "--iters", 1, "--warmup", 0, *options)
    settings = {key: str(value) for key, value in env.items()} | {"DOUBLE_LOG": str(folder)}
    return Replay(double.run(*words, env=settings, limit_s=60), folder)
