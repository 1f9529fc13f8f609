"""Rehearses tests/gpu on the double, from a bundle that has been moved, in a bare environment."""

import os
import re
import shutil
import sys

import pytest
from harness import BUILD, ROOT, execute

CARRIED = re.compile(r"mpi|open-(pal|rte)|pmix|hwloc|libevent|json-c|protobuf|zstd|xxhash|libcudart|libnccl")


@pytest.fixture
def bundle(double, tmp_path):
    if not shutil.which("orted"):
        pytest.skip("only Open MPI 4 can be packed")
    if os.environ.get("COLLREPLAY_SANITIZED"):
        pytest.skip("a build with sanitizers is not one to pack")
    execute(ROOT / "tests" / "gpu" / "bundle", BUILD, tmp_path / "packed").expect()
    return (tmp_path / "packed").rename(tmp_path / "moved")


def start(bundle, *words, **env):
    settings = {"PATH": "/usr/bin:/bin", "HOME": bundle, "PYTHON": sys.executable} | env
    return execute(
        "env", "-i", *(f"{key}={value}" for key, value in settings.items()), bundle / "run", *words
    )


def test_all_checks_pass_with_one_gpu_and_nothing_but_the_bundle(bundle, tmp_path):
    assert sum(file.stat().st_size for file in bundle.rglob("*")) < 60 * 2**20
    loader = {"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": tmp_path / "loader"}
    out = start(bundle, "--double", DOUBLE_DEVICES=1, DOUBLE_SM=80, **loader).expect().out
    assert "1 x Test double (not a GPU), NCCL 2." in out and "its times say nothing of a GPU" in out
    assert re.search(r"^pass +shapes-3 ", out, re.MULTILINE) and "an empty pair costs" in out
    assert out.endswith("34 pass, 0 FAIL, 0 not run\n")

    logs = "".join(log.read_text() for log in tmp_path.glob("loader.*"))
    loaded = {path for path in re.findall(r"calling init: (\S+)", logs) if CARRIED.search(path)}
    assert any("libmpi" in path for path in loaded)
    assert {path for path in loaded if not path.startswith(str(bundle))} == set()


def test_a_wrong_result_or_a_missing_gpu_is_no_pass(bundle):
    wrong = start(bundle, "--double", "--only", "shapes-2", DOUBLE_RANK=1, DOUBLE_FLIP="0:0:0").expect(1)
    assert wrong.out.endswith("0 pass, 1 FAIL, 0 not run\n")
    assert "does not start here" in start(bundle, CUDA_VISIBLE_DEVICES="").expect(5).err
