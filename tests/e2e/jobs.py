"""A running job on a terminal of its own, whose processes a test can stop and kill."""

import contextlib
import os
import pty
import re
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from harness import Outcome, environment

PATIENCE_S = 120


def parent_of(pid: int) -> int | None:
    """None if the process is gone or has ended."""
    with contextlib.suppress(OSError):
        state, parent = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[:2]
        return None if state == "Z" else int(parent)
    return None


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def descendants(root: int) -> list[int]:
    """Parents come before their children."""
    parents = {int(entry.name): parent_of(int(entry.name)) for entry in Path("/proc").glob("[0-9]*")}
    found = [root]
    for pid in found:
        found += [child for child, parent in parents.items() if parent == pid]
    return found


class Job:
    def __init__(self, process: subprocess.Popen[bytes], terminal: int, out: Path) -> None:
        self.process, self.terminal, self.out = process, terminal, out
        self.said = b""
        self.pids = [process.pid]

    def _listen(self) -> None:
        if select.select([self.terminal], [], [], 0.05)[0]:
            with contextlib.suppress(OSError):
                self.said += os.read(self.terminal, 65536)

    def await_passes(self) -> None:
        """Returns when the progress line shows that timed passes have ended."""
        deadline = time.monotonic() + PATIENCE_S
        while not re.search(rb"pass \d\d", self.said):
            assert self.process.poll() is None and time.monotonic() < deadline, self.said
            self._listen()
        self.pids = descendants(self.process.pid)

    def await_ranks(self, count: int) -> None:
        """Returns when that many ranks have computed for a second, far more than starting takes."""
        deadline = time.monotonic() + PATIENCE_S
        while sum(cpu_seconds(pid) >= 1 for pid in self.ranks().values()) < count:
            assert self.process.poll() is None and time.monotonic() < deadline, self.said
            self._listen()
            self.pids = descendants(self.process.pid)

    def ranks(self) -> dict[int, int]:
        pids = {}
        for pid in self.pids:
            with contextlib.suppress(OSError):
                rank = re.search(rb"\0OMPI_COMM_WORLD_RANK=(\d+)", Path(f"/proc/{pid}/environ").read_bytes())
                if rank and len(os.listdir(f"/proc/{pid}/task")) > 1:
                    pids[int(rank[1])] = pid
        return pids

    def survivors(self) -> list[int]:
        return [pid for pid in self.pids if parent_of(pid) is not None]

    def finish(self) -> Outcome:
        """Waits for the end, and fails if any of the job's processes outlives it."""
        deadline = time.monotonic() + PATIENCE_S
        while self.process.poll() is None:
            assert time.monotonic() < deadline, self.said
            self._listen()
        deadline = time.monotonic() + 10
        while self.survivors():
            assert time.monotonic() < deadline, f"processes {self.survivors()} were left behind"
            self._listen()
        self._listen()
        return Outcome(self.process.returncode, self.out.read_text(), self.said.decode(errors="replace"))


@contextlib.contextmanager
def started(*command: object, env: dict[str, str] | None = None) -> Iterator[Job]:
    terminal, other_end = pty.openpty()
    with tempfile.NamedTemporaryFile() as out:
        process = subprocess.Popen(
            [str(word) for word in command],
            env=environment(env),
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=other_end,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        job = Job(process, terminal, Path(out.name))
        try:
            yield job
        finally:
            for pid in job.survivors() + (descendants(process.pid) if process.poll() is None else []):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            process.wait()
            os.close(terminal)
            os.close(other_end)
