"""The double must catch each misuse of CUDA and NCCL, and pass the same program once that is mended."""

import pytest
from harness import DOUBLE, MPIRUN, execute

MISUSE = DOUBLE.parent / "misuse"


def misuse(double, name, form, ranks, **env):
    launcher = [*MPIRUN, "--mca", "odls_base_sigkill_timeout", 0, "-n", ranks] if ranks else []
    return execute(*launcher, MISUSE, name, form, env=double.env | env, limit_s=60)


def expect_violation(outcome, words):
    lines = [line for line in outcome.expect(86).err.splitlines() if line.startswith("double: violation: ")]
    assert lines and all(words in line for line in lines), outcome.err


@pytest.mark.parametrize(
    ("name", "ranks", "words"),
    [
        ("host_access", 0, "host access to device memory"),
        ("out_of_bounds", 0, "out of bounds: 1025 bytes at offset 0 of an allocation of 1024"),
        ("missing_dependency", 0, "missing stream dependency"),
        ("event_in_group", 2, "records an event inside a group"),
        ("send_cycle", 3, "in a cycle"),
        ("connected_send_cycle", 2, "in a cycle"),
        ("concurrent_comms", 2, "unordered concurrent communicators"),
        ("mismatched_count", 2, "ncclReduce with count 255"),
        ("mismatched_transfer", 2, "mismatched arguments: a transfer with count 255"),
        ("mismatched_graph", 2, "does not come from the same capture"),
    ],
)
def test_a_mistake_is_caught_and_its_remedy_passes(double, name, ranks, words):
    expect_violation(misuse(double, name, "wrong", ranks), words)
    misuse(double, name, "right", ranks).expect()


@pytest.mark.parametrize(
    ("what", "words"),
    [("type", "type 2"), ("operator", "operator 2"), ("root", "root 1"), ("function", "ncclAllReduce")],
)
def test_every_argument_must_match(double, what, words):
    outcome = misuse(double, f"mismatched_{what}", "wrong", 2)
    expect_violation(outcome, "mismatched arguments")
    assert words in outcome.err


def test_implicit_launch_order_counts_only_from_nccl_2_26(double):
    ordered = {"NCCL_LAUNCH_ORDER_IMPLICIT": "1"}
    misuse(double, "concurrent_comms", "wrong", 2, DOUBLE_NCCL_VERSION="22600", **ordered).expect()
    old = misuse(double, "concurrent_comms", "wrong", 2, DOUBLE_NCCL_VERSION="22501", **ordered)
    expect_violation(old, "unordered concurrent communicators")


def test_a_setting_that_makes_no_sense_plants_nothing_in_silence(double):
    outcome = misuse(double, "out_of_bounds", "right", 0, DOUBLE_STALL="soon")
    assert "cannot read DOUBLE_STALL=soon" in outcome.expect(87).err
