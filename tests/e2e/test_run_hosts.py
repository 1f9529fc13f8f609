"""Two hosts, as network namespaces that are joined only to each other."""

import os
import shutil

import pytest
from harness import PROGRAM, execute
from jobs import started

ADDRESSES = ("10.213.0.1", "10.213.0.2")

# What ssh would do: run a command on that host, under its name and with a bare environment.
AGENT = """#!/bin/sh
shift
exec ip netns exec {namespace} unshare --uts env -i PATH="$PATH" HOME="$HOME" TMPDIR={folder} \
    sh -c "hostname second; $*"
"""


class Hosts:
    def __init__(self, folder):
        self.folder = folder
        self.namespaces = [f"collreplay-{os.getpid()}-{side}" for side in (1, 2)]

    def ip(self, side, *words):
        execute("ip", "-n", self.namespaces[side], *words).expect()

    def connect(self):
        self.ip(0, "link", "add", "wire", "type", "veth", "peer", "name", "wire", "netns", self.namespaces[1])
        for side, address in enumerate(ADDRESSES):
            self.ip(side, "address", "add", f"{address}/24", "dev", "wire")
            self.ip(side, "link", "set", "wire", "up")
            self.ip(side, "link", "set", "lo", "up")
        (self.folder / "hosts").write_text("".join(f"{address} slots=2\n" for address in ADDRESSES))
        (self.folder / "agent").write_text(AGENT.format(namespace=self.namespaces[1], folder=self.folder))
        (self.folder / "agent").chmod(0o755)

    def command(self, trace, *options, wrapper=""):
        launcher = f"--mca plm_rsh_agent {self.folder}/agent --mca pml ob1 --mca btl self,vader,tcp {wrapper}"
        return (
            *("ip", "netns", "exec", self.namespaces[0], PROGRAM, "run", trace, "--backend", "mpi", "--json"),
            *("--hostfile", self.folder / "hosts", "--mpirun-args", launcher, *options),
        )

    def processes(self, side):
        return [int(pid) for pid in execute("ip", "netns", "pids", self.namespaces[side]).out.split()]


@pytest.fixture
def hosts(tmp_path):
    pair, made = Hosts(tmp_path), []
    try:
        for name in pair.namespaces:
            if not shutil.which("ip") or execute("ip", "netns", "add", name).code:
                pytest.skip("network namespaces cannot be made here")
            made.append(name)
        pair.connect()
        yield pair
    finally:
        for side, name in enumerate(made):
            for pid in pair.processes(side):
                execute("kill", "-KILL", pid)
            execute("ip", "netns", "delete", name)


def test_two_hosts_replay_and_get_the_environment(hosts, small, tmp_path):
    wrapper = tmp_path / "wrapper"
    wrapper.write_text(
        f'#!/bin/sh\necho "$NCCL_ALGO $MINE $(hostname)" >{tmp_path}/$OMPI_COMM_WORLD_RANK\nexec "$@"\n'
    )
    wrapper.chmod(0o755)
    command = hosts.command(small, "--env", "MINE=a b", wrapper=wrapper)
    assert execute(*command, env={"NCCL_ALGO": "Ring"}).expect().json["verify"]["status"] == "pass"
    assert (tmp_path / "3").read_text() == "Ring a b second\n"


def test_a_wrong_result_names_its_host(hosts, small):
    outcome = execute(*hosts.command(small, "--inject", "flip:rank=3")).expect(3)
    assert outcome.json["verify"]["suspect_host"] == "second"


def test_a_cut_link_names_the_ranks_behind_it(hosts, small):
    with started(*hosts.command(small, "--duration", 600, "--timeout", 4)) as job:
        job.await_passes()
        # Open MPI's daemon behind the cut stays until TCP gives up. The ranks there must not.
        daemons = set(hosts.processes(1)) - {job.ranks()[rank] for rank in (2, 3)}
        job.pids = [pid for pid in job.pids if pid not in daemons]
        hosts.ip(1, "link", "set", "wire", "down")
        outcome = job.finish().expect(4)
    assert outcome.json["suspect_ranks"] == [2, 3]
    assert "on second" in outcome.err
