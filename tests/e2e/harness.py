"""Starts the program as a user would. Only the standard library, so that tests/gpu can use it too."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("COLLREPLAY_BUILD", ROOT / "build"))
PROGRAM = BUILD / "bin" / "collreplay"
DOUBLE = BUILD / "tests" / "double" / "lib"


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self) -> Any:
        return json.loads(self.out)

    def expect(self, code: int = 0) -> "Outcome":
        assert self.code == code, f"exit {self.code}, not {code}\n{self.out}\n{self.err}"
        return self


def environment(more: dict[str, str] | None = None) -> dict[str, str]:
    return {**os.environ, **(more or {})}


def execute(*command: object, env: dict[str, str] | None = None, limit_s: float = 300) -> Outcome:
    done = subprocess.run(
        [str(word) for word in command],
        env=environment(env),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=limit_s,
        check=False,
    )
    return Outcome(done.returncode, done.stdout.decode(), done.stderr.decode(errors="replace"))


def collreplay(*words: object, env: dict[str, str] | None = None, limit_s: float = 300) -> Outcome:
    return execute(PROGRAM, *words, env=env, limit_s=limit_s)


@dataclass
class Backend:
    """Somewhere to replay: mpi, the double or a real GPU."""

    name: str
    options: tuple[str, ...]
    env: dict[str, str]

    def run(self, *words: object, env: dict[str, str] | None = None, limit_s: float = 300) -> Outcome:
        return collreplay("run", *self.options, *words, env={**self.env, **(env or {})}, limit_s=limit_s)


def double_backend() -> Backend:
    path = os.pathsep.join(filter(None, [str(DOUBLE), os.environ.get("LD_LIBRARY_PATH")]))
    return Backend("double", ("--backend", "nccl"), {"LD_LIBRARY_PATH": path})


MPI = Backend("mpi", ("--backend", "mpi"), {})

# A user's own launcher, kept to this host's shared memory and loopback interface.
MPIRUN = (
    *("env", "OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,vader", "OMPI_MCA_oob_tcp_if_include=lo"),
    *("OMPI_MCA_plm_rsh_agent=false", "OMPI_MCA_odls_base_sigkill_timeout=0"),
    *(os.environ.get("COLLREPLAY_MPIRUN", "mpirun"), "--allow-run-as-root", "--oversubscribe"),
)
