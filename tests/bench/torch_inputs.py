"""Writes large one-rank PyTorch traces for benchmarks, laid out as PyTorch writes them for a GPU job.

As in real traces, about one record in a hundred is communication, and a model's layers repeat while ids and
times do not, which sets how well the text compresses. The same arguments give the same bytes.
"""

import random
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

OPERATORS = ["add_", "addmm", "as_strided", "convolution_backward", "empty", "gelu", "mul", "t", "view"]
NODES_PER_OP = 400
LAUNCHES_PER_OP = 40


@dataclass(frozen=True)
class Written:
    path: Path
    text_bytes: int  # before compression
    ops: int  # all are float32 all_reduce


def _tensor(ident: int) -> tuple[str, str]:
    rows, columns = 32, 64 << ident // 50 % 6
    return f'[{ident},{ident // 40},0,{rows * columns},4,"cuda:0"]', f"[{rows},{columns}]"


def _side(values: list[str], shapes: list[str], types: list[str]) -> str:
    quoted = ",".join(f'"{name}"' for name in types)
    lists = f'"values": [{",".join(values)}], "shapes": [{",".join(shapes)}], "types": [{quoted}]'
    return f'{{{lists}, "strides": [{",".join(shapes)}]}}'


def _node(ident: int, parent: int, name: str, inputs: str, outputs: str) -> str:
    numbers = {"rf_id": ident // 2, "fw_parent": 0, "seq_id": ident // 9, "scope": 0, "tid": 1, "fw_tid": 0}
    schema = f"{name}(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor"
    texts = {"op_schema": schema, "kernel_backend": "", "kernel_file": ""}
    attributes = [f'{{"name": "{key}", "type": "uint64", "value": {n}}}' for key, n in numbers.items()]
    attributes += [f'{{"name": "{key}", "type": "string", "value": "{s}"}}' for key, s in texts.items()]
    return (
        f'\n    {{\n      "id": {ident}, "name": "{name}", "ctrl_deps": {parent},\n'
        f'      "inputs": {inputs},\n      "outputs": {outputs},\n'
        f'      "attrs": [{",".join(attributes)}]\n    }}'
    )


def _execution_blocks() -> Iterator[list[str]]:
    ident, sequence, nothing = 10, 0, _side([], [], [])
    while True:
        nodes, rng = [], random.Random(0)
        for _ in range(NODES_PER_OP - 4):
            ident += 2
            values, shapes = zip(*(_tensor(ident - n) for n in range(rng.randrange(1, 4))), strict=True)
            inputs = _side([*values, "1"], [*shapes, "[]"], ["Tensor(float)"] * len(values) + ["Int"])
            outputs = _side([values[0]], [shapes[0]], ["Tensor(float)"])
            nodes.append(_node(ident, ident // 8, f"aten::{rng.choice(OPERATORS)}", inputs, outputs))
        ident, sequence = ident + 5, sequence + 1
        tensor, shape = _tensor(ident)
        listed, shapes, types = f"[{tensor}]", (f"[{shape}]",), ["GenericList[Tensor(float)]"]
        facts = [f"[{sequence},false]", '["0","default_pg"]', "0"]
        comms = _side([listed, *facts, '"allreduce"', "[]", "[]", "0", "1", "1"], [*shapes], types)
        wait = _side([*facts, '"wait"', "[]", "[]", "-1", "-1", "1"], [], [])
        operator = _side([listed, '"<Object>"', '"<Object>"', '"<None>"', "true", "-1"], [*shapes], types)
        transport = _side([tensor], [shape], ["Tensor(float)"])
        nodes.append(_node(ident - 2, ident - 3, "nccl:all_reduce", transport, nothing))
        nodes.append(_node(ident - 3, ident - 4, "record_param_comms", comms, nothing))
        nodes.append(_node(ident - 4, 2, "c10d::allreduce_", operator, nothing))
        nodes.append(_node(ident, 2, "record_param_comms", wait, nothing))
        yield nodes


def _event(category: str, name: str, thread: int, start_us: float, duration_us: float, args: str) -> str:
    return (
        f'\n  {{\n    "ph": "X", "cat": "{category}", "name": "{name}", "pid": 4242, "tid": {thread},\n'
        f'    "ts": {start_us:.3f}, "dur": {duration_us:.3f},\n    "args": {{\n      {args}\n    }}\n  }}'
    )


def _launch(rng: random.Random, ident: int, now_us: float, kernel: str, stream: int, more: str) -> list[str]:
    ids = f'"External id": {ident}, "correlation": {ident}'
    facts = (
        f'"queued": 0, "device": 0, "context": 1, "stream": {stream}, "registers per thread": 96, '
        f'"shared memory": {rng.randrange(64) * 256}, "blocks per SM": {rng.random() * 9:.6f}, '
        f'"grid": [{rng.randrange(1, 999)}, 1, 1], "block": [128, 1, 1]'
    )
    flow = f'"id": {ident}, "pid": 4242, "tid": 4242, "ts": {now_us:.3f}, "cat": "ac2g", "name": "ac2g"'
    return [
        _event(
            "kernel", kernel, stream, now_us + 5 + rng.random(), rng.uniform(2, 20), f"{ids}, {facts}{more}"
        ),
        f'\n  {{\n    "ph": "f", {flow}, "bp": "e"\n  }}',
        _event("cuda_runtime", "cudaLaunchKernel", 4242, now_us, rng.uniform(3, 4), f'{ids}, "cbid": 211'),
        f'\n  {{\n    "ph": "s", {flow}\n  }}',
    ]


def _profiler_blocks(rng: random.Random) -> Iterator[list[str]]:
    ident, now_us = 0, 4458676416788.0
    while True:
        events = []
        for count in range(5 * LAUNCHES_PER_OP):
            ident, now_us, name = ident + 1, now_us + rng.uniform(5, 9), rng.choice(OPERATORS)
            shapes = f'"Input type": ["float", "Scalar"], "Input Dims": [{_tensor(ident)[1]}, []]'
            args = f'"External id": {ident}, "Record function id": {ident}, {shapes}, "Ev Idx": {ident - 1}'
            events.append(_event("cpu_op", f"aten::{name}", 4242, now_us, rng.uniform(4, 5), args))
            if count % 5 == 0:
                kernel = (
                    f"void at::native::vectorized_elementwise_kernel<4, at::native::{name}_functor<float> >"
                )
                events += _launch(rng, ident, now_us + 0.1, kernel, 7, "")
        ident, now_us, elems = ident + 3, now_us + 10, 64 * rng.randrange(1, 9999)
        facts = (
            f', "Collective name": "allreduce", "dtype": "Float", "In msg nelems": {elems}, '
            f'"Out msg nelems": {elems}, "Group size": 1, "In split size": "[]", "Out split size": "[]", '
            '"Process Group Name": "0", "Process Group Ranks": "[0]"'
        )
        events += [
            _event("cpu_op", "c10d::allreduce_", 4242, now_us, 40, f'"External id": {ident - 1}'),
            _event("cpu_op", "record_param_comms", 4242, now_us + 1, 30, f'"External id": {ident}{facts}'),
            _event("user_annotation", "nccl:all_reduce", 4242, now_us + 2, 20, f'"External id": {ident - 2}'),
            *_launch(rng, ident, now_us + 3, "ncclDevKernel_AllReduce_Sum_f32_RING_LL", 20, facts),
        ]
        now_us += 40
        yield events


def _write(path: Path, packer: list[str], head: str, blocks: Iterator[list[str]], text_bytes: int) -> Written:
    size, ops = 0, 0
    with path.open("wb") as file, subprocess.Popen(packer, stdin=subprocess.PIPE, stdout=file) as process:
        assert process.stdin is not None
        while size < text_bytes:
            size += process.stdin.write((("," if ops else head) + ",".join(next(blocks))).encode())
            ops += 1
        size += process.stdin.write(b"\n  ]\n}\n")
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, packer)
    return Written(path, size, ops)


def write_execution_trace(path: Path, text_bytes: int) -> Written:
    """Schema 1.1.1, compressed with zstd."""
    head = '{\n  "schema": "1.1.1-chakra.0.0.4", "pid": 4242, "start_ts": 387251586,\n  "nodes": ['
    return _write(path, ["zstd", "-q", "-c"], head, _execution_blocks(), text_bytes)


def write_kineto_trace(path: Path, text_bytes: int) -> Written:
    """Compressed with gzip."""
    head = (
        '{\n  "schemaVersion": 1,\n'
        '  "distributedInfo": {"backend": "nccl", "rank": 0, "world_size": 1},\n  "traceEvents": ['
    )
    return _write(path, ["gzip", "-c"], head, _profiler_blocks(random.Random(1)), text_bytes)
