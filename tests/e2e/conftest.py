import os
from pathlib import Path

import pytest
from harness import DOUBLE, MPI, double_backend
from tracegen import Trace

# Tests run side by side, so a rank that waits must leave its core to the others.
os.environ.setdefault("OMPI_MCA_mpi_yield_when_idle", "1")


@pytest.fixture
def corpus():
    """The folder of public traces, which is not part of the repository."""
    folder = os.environ.get("COLLREPLAY_CORPUS")
    if not folder or not Path(folder).is_dir():
        pytest.skip("COLLREPLAY_CORPUS does not name the folder of public traces")
    return Path(folder)


@pytest.fixture
def double():
    if not (DOUBLE / "libnccl.so.2").exists():
        pytest.skip("this build has no nccl back end: CUDA or NCCL was not found")
    return double_backend()


@pytest.fixture(params=["mpi", "double"])
def backend(request):
    return MPI if request.param == "mpi" else request.getfixturevalue("double")


def pytest_sessionfinish(session):
    """Tells CTest when a whole file was skipped, so that it does not show as passed."""
    stats = session.config.pluginmanager.get_plugin("terminalreporter").stats
    if session.exitstatus == 0 and stats.get("skipped") and not stats.get("passed"):
        session.exitstatus = 77


@pytest.fixture
def small(tmp_path):
    """A four-rank trace of three ops."""
    trace = Trace(4)
    trace.all_reduce(1000)
    trace.all_gather(10, group=trace.group([1, 2]))
    trace.broadcast(100, 3)
    return trace.write(tmp_path / "small")
