"""The endless, seeded sequence of tasks that the prior learns from."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np
import onnx

from autosched import SearchTask, Target, extract_tasks, networks
from autosched.target import why_not_runnable
from autosched.task import Task
from autosched.te.definition import define
from benchmarks.models import MODELS
from benchmarks.operators.suite import CASES
from benchmarks.prior import definitions, layers
from benchmarks.prior.draw import Draw, rough_seconds

FAMILIES = {
    layers.pointwise: 6,
    layers.three_by_three: 5,
    layers.dense: 5,
    layers.depthwise: 3,
    layers.attention: 2,
    layers.strided: 2,
    layers.other_convolution: 2,
    layers.stem: 2,
    layers.inverted_residual: 1,
    layers.early_block: 2,
    layers.transposed_convolution: 1,
    layers.pooling: 1,
    layers.classifier: 1,
    layers.normalisation: 2,
    layers.quantized: 10,
    definitions.product: 3,
    definitions.written_convolution: 3,
    definitions.distances: 1,
    definitions.reduction: 1,
    definitions.elementwise: 1,
    definitions.transpose: 1,
    definitions.stencil: 1,
}
"""How often each comes up in one cycle of the sequence."""

_CYCLE = [family for family, count in FAMILIES.items() for _ in range(count)]
_NARROWER_SHARES = (0.3, 0.05)  # of AVX2 and of SSE, on a machine with wider vectors
_SHORTEST_S, _LONGEST_S = 4e-6, 5e-3
_MOST_OF_A_BLOCK = 2


def tasks_at(index: int, families: Collection[str] = ()) -> list[SearchTask]:
    """One draw: mostly a single task, and none outside any `families`. Its description is its family and `index`."""
    cycle, place = divmod(index, len(_CYCLE))
    family = _CYCLE[np.random.default_rng([0, cycle]).permutation(len(_CYCLE))[place]]
    if families and family.__name__ not in families:
        return []
    rng = np.random.default_rng([1, index])
    target = _target(rng)
    while True:
        draw = Draw(rng, target.hardware)
        made = family(draw)
        is_layer = isinstance(made, onnx.ModelProto)
        found = [each.task for each in extract_tasks(made)[0]] if is_layer else [Task(define(made))]
        if fitting := [task for task in found if _is_worth_timing(task, target)]:
            break
    weight_bytes = draw.one_of(0, 12, 12, 50, 50, 300) << 20 if is_layer else 0
    return [
        SearchTask.of(
            dataclasses.replace(fitting[n], desc=f"{family.__name__} {index}"),
            target,
            weight_bytes=weight_bytes and max(weight_bytes, 2 * _nbytes(fitting[n], "constant")),
        )
        for n in rng.permutation(len(fitting))[:_MOST_OF_A_BLOCK]
    ]


def family_of(task: Task) -> str:
    return task.desc.split()[0]


def index_of(task: Task) -> int:
    return int(task.desc.split()[1])


def benchmark_keys(model_files: Iterable[Path] = ()) -> set[str]:
    """Of the operator benchmark, the built-in networks, and models that the network benchmark has exported."""
    built_in = [networks.resnet18(), networks.resnet50(), networks.mobilenet(), networks.mobilenet_v2()]
    built_in.append(networks.bert(layers=1))
    found = [extract_tasks(model)[0] for model in built_in]
    found += [extract_tasks(path, shapes=dict(MODELS[path.stem].shapes) or None)[0] for path in model_files]
    return {task.workload_key for each in found for task in each} | {define(c.define()).key for c in CASES.values()}


def _target(rng: np.random.Generator) -> Target:
    host = Target().hardware
    is_amd = host.cpu.startswith("znver")  # With AVX2, Zen 4 and 5 would pass for Zen 3, and mislead about it.
    narrower = [
        f" -mcpu={cpu}"
        for cpu in ("x86-64-v3", "x86-64-v2")[is_amd:]
        if host.arch == "x86_64"
        if (other := Target(f"llvm -mcpu={cpu}").hardware).vector_bytes < host.vector_bytes
        if not why_not_runnable(other)
    ]
    cores = rng.choice([1, min(2, host.num_cores), host.num_cores], p=[0.45, 0.35, 0.2])
    shares = _NARROWER_SHARES[len(_NARROWER_SHARES) - len(narrower) :]
    width = rng.choice(["", *narrower], p=[1 - sum(shares), *shares])
    return Target(f"llvm -num-cores={cores}{width}")


def _is_worth_timing(task: Task, target: Target) -> bool:
    flops = task.definition.flop_ct / (2 if any(name.startswith("winograd") for name in task.variants) else 1)
    return _SHORTEST_S <= rough_seconds(target.hardware, flops, _nbytes(task)) <= _LONGEST_S


def _nbytes(task: Task, role: str | None = None) -> int:
    return sum(arg.nbytes for arg in task.definition.args if role in (None, arg.role))
