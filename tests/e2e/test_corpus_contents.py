"""inspect and check on public traces, against totals from an independent reader."""

import json
import os
from pathlib import Path

import pytest
from harness import collreplay

COMPLETE = (
    "astra-",
    "stage-",
    "chakra-2gpu-2025",
    "chakra-jsonizer-",
    "et101-",
    "et103-",
    "et111-",
    "kineto-dlrm-8",
)
COMPLETE += ("kineto-ws1-", "inspector-2", "nccl227-", "param-")
EXPECTED = Path(os.environ.get("COLLREPLAY_CORPUS") or "/nonexistent") / "expected"
# Without the corpus, one name is left for its fixture to skip.
SETS = sorted(path.stem for path in EXPECTED.glob("*.json")) or ["astra-allreduce-4"]


def load(corpus, name):
    expected = json.loads((corpus / "expected" / f"{name}.json").read_text())
    return corpus / expected["format"] / name, expected


@pytest.mark.parametrize("name", SETS)
def test_inspect_agrees_with_the_expected_totals(corpus, name):
    folder, expected = load(corpus, name)
    found = collreplay("inspect", folder, "--json").expect().json
    assert found["format"] == expected["format"]
    assert expected["world_size"] in (None, found["world_size"])
    ranks = {
        0 if rank == "unknown" else int(rank): totals["ops"] for rank, totals in expected["ranks"].items()
    }
    assert [rank["rank"] for rank in found["ranks"]] == sorted(ranks)
    # The expected totals take STAGE's elements as bytes; we take them as float32, and say so.
    scale = 4 if "stage" in name else 1
    assert (scale == 4) == any("STAGE" in note for note in found["notes"])
    for rank in found["ranks"]:
        wanted = ranks[rank["rank"]]
        assert rank["kinds"] == {
            k: {"count": v["count"], "bytes": v["in_bytes"] * scale} for k, v in wanted.items()
        }
    groups = [(group["name"], group["ranks"]) for group in found["groups"]]
    assert not [group for group in expected["groups"].items() if group not in groups]
    assert found["notes"] or not expected["ambiguous"]


@pytest.mark.parametrize("name", [name for name in SETS if name.startswith(COMPLETE)])
def test_check_raises_no_false_alarm(corpus, name):
    verdict = collreplay("check", load(corpus, name)[0], "--json").expect().json
    assert verdict["findings"] == verdict["suspect_ranks"] == []


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("et110-resnet-2gpu", ["missing_ranks"]),
        ("chakra-megatron-2024", ["missing_ranks"]),
        ("kineto-sampled-128", ["missing_ranks", "mismatch"]),
    ],
)
def test_check_says_what_a_partial_trace_lacks(corpus, name, kinds):
    verdict = collreplay("check", load(corpus, name)[0], "--json").expect(1).json
    assert [finding["kind"] for finding in verdict["findings"]] == kinds


def test_converted_kernels_get_group_type_and_root_from_their_host_calls(corpus):
    ops = collreplay("inspect", load(corpus, "chakra-megatron-2024")[0], "--ops", "--json").expect().json
    assert [(op["dtype"], op["in_elems"], op["root"]) for op in ops if op["kind"] == "broadcast"] == [
        ("int64", 1, 0),
        ("uint8", 4, 0),
    ]
    assert all(op["group"] == list(range(8)) for op in ops)
