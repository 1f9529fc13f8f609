import json

import cases
import pytest
from harness import collreplay
from tracegen import Trace


def inspect(trace, tmp_path, *options):
    return collreplay("inspect", trace.write(tmp_path / "job"), *options).expect()


def test_totals_and_groups(tmp_path):
    trace = cases.shapes(4)
    found = inspect(trace, tmp_path, "--json").json
    assert (found["format"], found["world_size"], found["notes"]) == ("chakra-et", 4, [])
    assert found["ranks"] == [{"rank": rank, "kinds": trace.totals(rank)} for rank in range(4)]
    assert {group["name"]: group["ranks"] for group in found["groups"]} == trace.groups | {
        "world": [0, 1, 2, 3]
    }


def test_ops_are_the_calls_that_were_written(tmp_path):
    trace = cases.shapes(3)
    listed = [json.loads(line) for line in inspect(trace, tmp_path, "--ops").out.splitlines()]
    written = [(index, call) for rank in range(3) for index, call in enumerate(trace.calls(rank))]
    for op, (index, call) in zip(listed, written, strict=True):
        assert (op["index"], op["group"], op["bytes"]) == (index, trace.members(call.group), call.input_bytes)
        assert op["dtype"] == (None if call.kind == "barrier" else call.dtype)
        for key in ("rank", "kind", "in_elems", "out_elems", "root", "peer", "op"):
            assert op[key] == getattr(call, key), (op, key)
        for key in ("in_splits", "out_splits"):
            assert op[key] == getattr(call, key) or len(set(op[key] or getattr(call, key))) == 1, op


@pytest.mark.parametrize(("wait", "mib"), [(True, 1), (False, 3)])
def test_memory_follows_what_is_in_flight(tmp_path, wait, mib):
    trace = Trace(3)
    for _ in range(3):
        trace.all_reduce(1 << 18, group=trace.group([1, 2]), wait=wait)
    memory = inspect(trace, tmp_path, "--json").json["memory"]
    assert memory["rank"] == 1 and mib << 20 <= memory["rank_bytes"] < (mib << 20) + 16384
    assert 2 * memory["rank_bytes"] <= memory["total_bytes"] < 2 * memory["rank_bytes"] + 16384


def test_text(tmp_path):
    trace = Trace(6)
    trace.all_reduce(256, dtype="bfloat16")
    trace.all_gather(512, group=trace.group([0, 2, 4]))
    rows = [" ".join(line.split()) for line in inspect(trace, tmp_path).out.splitlines()]
    assert "Trace chakra-et, 6 ranks" in rows
    assert "all_reduce bfloat16 6 6 512 B 512 B 3 KiB" in rows
    assert "1 3 0-4 stride 2" in rows


def test_ranks_that_disagree_are_listed_as_they_were_read(tmp_path):
    trace = Trace(3)
    trace.broadcast(8, 2, group=trace.group([2, 1, 0]))[1].in_elems = 9
    found = inspect(trace, tmp_path, "--json").json
    assert [rank["kinds"]["broadcast"]["bytes"] for rank in found["ranks"]] == [32, 36, 32]
    assert found["memory"] is None and "has 9 elements" in found["notes"][0]
    op = inspect(trace, tmp_path, "--ops", "--json").json[1]
    assert (op["in_elems"], op["root"], op["group"]) == (9, 2, [2, 1, 0])


def test_a_partial_trace_lists_the_ranks_that_it_has(tmp_path):
    trace = Trace(4)
    trace.all_to_all([[1, 2, 3, 4]] * 4)
    found = collreplay("inspect", trace.write(tmp_path) / "job.2.et", "--json").expect().json
    assert found["world_size"] == 4 and found["ranks"] == [{"rank": 2, "kinds": trace.totals(2)}]
    assert found["memory"]["rank"] == 2 and "files for 1 of 4 ranks" in found["notes"][-1]


@pytest.mark.parametrize("command", ["inspect", "check"])
def test_a_trace_without_ops_is_bad_input(tmp_path, command):
    trace = Trace(2)
    trace.compute(5)
    outcome = collreplay(command, trace.write(tmp_path), "--json").expect(2)
    assert outcome.out == "" and "holds no" in outcome.err
