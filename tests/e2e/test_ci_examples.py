"""Runs the scripts of the CI examples in docs/examples, as their systems would."""

import os
import subprocess

import pytest
from harness import PROGRAM, ROOT
from tracegen import Trace

yaml = pytest.importorskip("yaml", reason="PyYAML is not installed")


def example(name):
    return yaml.safe_load((ROOT / "docs" / "examples" / name).read_text())


@pytest.fixture
def shell(tmp_path):
    """In a checkout with a trace. Its collreplay has `options` added, to make the verdict sure and quick."""
    trace = Trace(1)
    trace.all_reduce(1000)
    trace.write(tmp_path / "trace")

    def run(script, options, **env):
        added = "".join(
            f'[ "$1" != {command} ] || set -- "$@" {words}; ' for command, words in options.items()
        )
        wrapper = f'collreplay() {{ {added}"$PROGRAM" "$@"; }}\n'
        command = ["bash", "-eo", "pipefail", "-c", wrapper + script]
        return subprocess.run(
            command, cwd=tmp_path, env=os.environ | env | {"PROGRAM": str(PROGRAM)}, check=False
        ).returncode

    return run


def test_github_actions(shell, tmp_path):
    steps = example("github-actions.yml")["jobs"]["gate"]["steps"]
    gate, show = (step for step in steps if "run" in step)
    (tmp_path / "nccl.env").write_text("# a comment\nNCCL_ALGO=Ring\n\n")
    commit = "git init -q; git add nccl.env; git -c user.name=test -c user.email=test@invalid commit -qm base"
    assert shell(commit, {}) == 0
    (tmp_path / "nccl.env").write_text("NCCL_ALGO=Tree")
    options = {"ab": "--backend mpi --max-launches 1"}
    assert shell(gate["run"], options, **dict.fromkeys(gate["env"], "HEAD")) == 6
    assert show["if"] == steps[-1]["if"] == "always()"
    assert shell(show["run"], options, GITHUB_STEP_SUMMARY="summary") == 0
    assert "NCCL_ALGO: from Ring to Tree" in (tmp_path / "summary").read_text()
    assert all((tmp_path / name).exists() for name in steps[-1]["with"]["path"].split())


def test_gitlab_ci(shell, tmp_path):
    job = example("gitlab-ci.yml")["collectives"]
    script, variables = "\n".join(job["script"]), dict.fromkeys(job["variables"], "1")
    options = {"run": "--backend mpi"}
    assert shell("collreplay run trace -o baseline.results", options) == 0
    assert shell(script, options, **variables) in job["allow_failure"]["exit_codes"]
    artifacts = [*job["artifacts"]["paths"], job["artifacts"]["reports"]["junit"]]
    assert all((tmp_path / name).exists() for name in artifacts)
    assert shell(script, {"run": "--backend mpi --inject flip"}, **variables) == 3
