"""From plans and their tasks' compiled modules to a network."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from autosched.backends.backend import backend_of
from autosched.compiler.arena import Lifetime, plan_arena
from autosched.compiler.network import Network
from autosched.compiler.weights import Fingerprints, Weights
from autosched.graph.plan import Allocation, Call, ExecutionPlan, Placement
from autosched.runtime.module import Module
from autosched.runtime.network.image import (
    ARENA,
    FIRST_TENSOR,
    NUMBER,
    TABLES,
    WEIGHTS,
    Bucket,
    Image,
    Layer,
    Location,
    TensorInfo,
)
from autosched.runtime.packing import Packing
from autosched.target import Hardware
from autosched.task import Task
from autosched.te.dim import Size, is_fixed, substituted, symbols_of

_LEAST_TABLE_BYTES = 4 << 20


def link(
    plans: Sequence[ExecutionPlan],
    modules: Mapping[Task, Module],
    hardware: Hardware,
    untuned: Sequence[Task] = (),
    fingerprints: Fingerprints | None = None,
    threads: int | None = None,
) -> Network:
    """One bucket for each plan. The network keeps nothing of the plans, and so none of the unpacked weights."""
    fingerprints = fingerprints or Fingerprints()
    weights, tables = Weights(fingerprints), Weights(fingerprints)
    buckets = tuple(_bucket(plan, modules, weights, tables) for plan in plans)
    names = tuple(task.desc for task in untuned)
    support = backend_of(hardware).runtime_support(hardware)
    return Network(Image(hardware, buckets, weights.block(), tables.block(), support, names), threads)


def _bucket(plan: ExecutionPlan, modules: Mapping[Task, Module], weights: Weights, tables: Weights) -> Bucket:
    tensors = {allocation: FIRST_TENSOR + n for n, allocation in enumerate((*plan.inputs, *plan.outputs))}
    calls = () if plan.control else plan.calls
    offsets, arena_bytes = plan_arena(_lifetimes(replace(plan, calls=calls), modules))

    def place(placement: Placement) -> Location:
        allocation = placement.allocation
        if allocation in tensors:
            return Location(tensors[allocation], placement.byte_offset)
        if allocation.data is not None:
            return Location(WEIGHTS, weights.plain(allocation.data) + placement.byte_offset)
        return Location(ARENA, offsets[allocation] + placement.byte_offset)

    def layer(call: Call) -> Layer:
        module = modules[call.task]
        constants = {n: arg for n, arg in enumerate(call.args) if isinstance(arg, np.ndarray)}

        def packed(packing: Packing) -> Location:
            if packing.is_gathered and packing.nbytes >= _LEAST_TABLE_BYTES:
                return Location(TABLES, tables.packed(module, packing, constants))
            return Location(WEIGHTS, weights.packed(module, packing, constants))

        places = (
            *(place(arg) for arg in call.args if isinstance(arg, Placement)),
            *map(packed, module.packings),
            Location(ARENA, offsets[call]),
            *(Location(NUMBER, call.sizes[each.name]) for each in module.executable.symbols),
        )
        return Layer(module.executable, places, call.task.desc, call.task.key, call.used)

    middle = plan.typical[len(plan.typical) // 2] if plan.typical else {}
    symbols = symbols_of(size for each in plan.inputs for size in each.shape)
    hints = {each.name: replace(each, hint=middle.get(each.name, each.hint)).dim for each in symbols}
    inputs, outputs = (_infos(each, hints) for each in (plan.inputs, plan.outputs))
    segments = tuple(_bucket(plan.segment(n), modules, weights, tables) for n in range(len(plan.segments)))
    control = plan.control.instructions if plan.control else ()
    layers = tuple(map(layer, calls))
    return Bucket(inputs, outputs, layers, arena_bytes, plan.conditions, segments, control, plan.roles, plan.state)


def _lifetimes(plan: ExecutionPlan, modules: Mapping[Task, Module]) -> dict[Allocation | Call, Lifetime]:
    """Of each activation, and of each call's workspace."""
    outside = {*plan.inputs, *plan.outputs}
    lifetimes: dict[Allocation | Call, Lifetime] = {}
    for n, call in enumerate(plan.calls):
        lifetimes[call] = Lifetime(call.used * substituted(modules[call.task].workspace_bytes, call.sizes), n, n)
        for allocation in (arg.allocation for arg in call.args if isinstance(arg, Placement)):
            if allocation.data is None and allocation not in outside:
                first = lifetimes[allocation].first if allocation in lifetimes else n
                lifetimes[allocation] = Lifetime(allocation.nbytes, first, n)
    return lifetimes


def _infos(allocations: Sequence[Allocation], hints: Mapping[str, Size]) -> tuple[TensorInfo, ...]:
    return tuple(
        TensorInfo(each.name, tuple(int(n) if is_fixed(n) else substituted(n, hints) for n in each.shape), each.dtype)
        for each in allocations
    )
