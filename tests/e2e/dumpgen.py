"""Writes small Flight Recorder dumps for tests."""

import json
import pickle
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

Entry = dict[str, Any]


def entry(
    name: str, number: int, group: str = "0", elems: int = 8, done: bool = False, **changes: Any
) -> Entry:
    """`name` is such as "all_reduce" or "send 0->1"."""
    is_p2p = name.startswith(("send", "recv"))
    return {
        "process_group": (group, "default_pg" if group == "0" else "undefined"),
        "collective_seq_id": 0 if is_p2p else number,
        "p2p_seq_id": number if is_p2p else 0,
        "is_p2p": is_p2p,
        "profiling_name": name if ":" in name else f"nccl:{name}",
        "time_created_ns": 1_700_000_000_000_000_000 + 1000 * number,
        "time_discovered_started_ns": None,
        "input_sizes": [[elems]],
        "input_dtypes": ["Float"],
        "output_sizes": [[elems]],
        "output_dtypes": ["Float"],
        "state": "scheduled",
        "retired": done,
        "frames": [{"name": "step", "filename": "train.py", "line": 7}],
    } | changes


def finished(numbers: Iterable[int], group: str = "0") -> list[Entry]:
    return [entry("all_reduce", number, group, done=True) for number in numbers]


def dump(entries: Sequence[Entry], groups: dict[str, list[int]]) -> dict[str, Any]:
    config = {
        name: {"name": name, "desc": "default_pg" if name == "0" else "undefined", "ranks": str(ranks)}
        for name, ranks in groups.items()
    }
    return {"version": "2.9", "pg_config": config, "pg_status": {}, "entries": list(entries)}


def encode(content: dict[str, Any], form: str) -> bytes:
    if form == "json":
        return json.dumps(content, sort_keys=True).encode()
    return pickle.dumps(content, protocol=int(form.removeprefix("pickle") or 2))


def job_dumps(
    ranks: Sequence[Sequence[Entry]], groups: dict[str, list[int]] | None = None, form: str = "pickle"
) -> list[bytes]:
    """Group "0" is the world. `form` is "json", "pickle" or such as "pickle5"."""
    every = {"0": list(range(len(ranks)))} | (groups or {})
    return [
        encode(dump(entries, {name: members for name, members in every.items() if rank in members}), form)
        for rank, entries in enumerate(ranks)
    ]


def write_job(
    folder: Path,
    ranks: Sequence[Sequence[Entry]],
    groups: dict[str, list[int]] | None = None,
    form: str = "pickle",
    name: str = "_dump_{}",
) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for rank, content in enumerate(job_dumps(ranks, groups, form)):
        (folder / name.format(rank)).write_bytes(content)
    return folder
