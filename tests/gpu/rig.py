"""The machine that the GPU checks run on."""

import importlib.util
import os
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from harness import BUILD, MPIRUN, Backend, Outcome, execute
from tracegen import Trace

PROGRAMS = BUILD / "tests" / "gpu"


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

    def execute(self, *command: object, env: dict[str, str] | None = None) -> Outcome:
        return execute(*command, env=self.env | (env or {}), limit_s=self.left_s())

    def replay(self, trace: Trace, *options: object) -> Outcome:
        return self.run(trace.write(Path(tempfile.mkdtemp(dir=self.folder))), "--json", *options)

    def floor(self, ranks: int, *words: object, env: dict[str, str] | None = None) -> Any:
        command = (*MPIRUN, "--bind-to", "none", "--timeout", 60, "-n", ranks, PROGRAMS / "floor", *words)
        outcome = self.execute(*command, env=env).expect()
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
