#!/usr/bin/env python3
"""Runs the end-to-end cases on real GPUs, and measures the nccl back end beside its floors.

Exits 0 if every check passed, 1 if one failed, 5 without a GPU, and 6 if time ran out before the last one.
The build is $COLLREPLAY_BUILD, or ./build. Only the standard library.
"""

import argparse
import fnmatch
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from checks import checks  # noqa: E402
from harness import double_backend  # noqa: E402
from rig import Rig, identify, nccl_from_pip  # noqa: E402


def attempt(rig: Rig, name: str, check: Callable[[], str]) -> str:
    began = time.monotonic()
    verdict, found = "not run", "time ran out"
    try:
        if rig.left_s() > 1:
            verdict, found = "pass", check()
    except subprocess.TimeoutExpired:
        pass
    except AssertionError as failure:
        verdict, found = "FAIL", str(failure)[-3000:]
    print(f"{verdict:8}{name:34}{time.monotonic() - began:5.1f} s  {found}", flush=True)
    return verdict


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--double", action="store_true", help="rehearse on the test double")
    parser.add_argument("--only", metavar="PATTERN", action="append", help="run checks with such a name")
    parser.add_argument("--seconds", type=float, default=290, help="stop after this long (290)")
    arguments = parser.parse_args()
    name, env = ("double", double_backend().env) if arguments.double else ("gpu", nccl_from_pip())
    env["NCCL_SOCKET_IFNAME"] = os.environ.get("NCCL_SOCKET_IFNAME", "lo")  # all ranks are on this host
    options = ("--backend", "nccl", "--share-gpus", "--timeout", "40")
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(name, options, env, Path(folder), time.monotonic() + arguments.seconds)
        try:
            identify(rig)
        except (AssertionError, subprocess.TimeoutExpired) as failure:
            print(f"the nccl back end does not start here: {failure}", file=sys.stderr)
            return 5
        patterns = arguments.only or ["*"]
        chosen = [item for item in checks(rig) if any(fnmatch.fnmatch(item[0], p) for p in patterns)]
        if not chosen:
            parser.error("no check has such a name")
        verdicts = [attempt(rig, *item) for item in chosen]
    print(", ".join(f"{verdicts.count(verdict)} {verdict}" for verdict in ("pass", "FAIL", "not run")))
    return 1 if "FAIL" in verdicts else 6 if "not run" in verdicts else 0


if __name__ == "__main__":
    sys.exit(main())
