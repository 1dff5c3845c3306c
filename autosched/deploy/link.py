"""From plans and their tasks' compiled modules to a network."""

from collections.abc import Mapping, Sequence

import numpy as np

from autosched.codegen.services import services
from autosched.deploy.arena import Lifetime, plan_arena
from autosched.deploy.weights import Fingerprints, Offsets, Weights
from autosched.graph.plan import Call, Plan, Region, Storage
from autosched.runtime.module import Module
from autosched.runtime.network import Network
from autosched.runtime.network_image import (
    ARENA,
    FIRST_TENSOR,
    TABLES,
    WEIGHTS,
    Bucket,
    Image,
    Layer,
    Place,
    TensorInfo,
)
from autosched.runtime.packing import Packing
from autosched.target import Hardware
from autosched.task import Task

_LEAST_TABLE_BYTES = 4 << 20


def link(
    plans: Sequence[Plan],
    modules: Mapping[Task, Module],
    hardware: Hardware,
    untuned: Sequence[Task] = (),
    fingerprints: Fingerprints | None = None,
    threads: int | None = None,
) -> Network:
    """One bucket for each plan. The network keeps nothing of the plans, and so none of the unpacked weights."""
    fingerprints = fingerprints or Fingerprints()
    weights, tables = Weights(fingerprints), Weights(fingerprints)
    buckets = tuple(bucket_of(plan, modules, weights, tables) for plan in plans)
    names = tuple(task.desc for task in untuned)
    return Network(Image(hardware, buckets, weights.block(), tables.block(), services(hardware), names), threads)


def bucket_of(plan: Plan, modules: Mapping[Task, Module], weights: Offsets, tables: Offsets | None = None) -> Bucket:
    tensors = {storage: FIRST_TENSOR + n for n, storage in enumerate((*plan.inputs, *plan.outputs))}
    offsets, arena_bytes = plan_arena(_lifetimes(plan, modules))

    def place(region: Region) -> Place:
        storage = region.storage
        if storage in tensors:
            return Place(tensors[storage], region.byte_offset)
        if storage.data is not None:
            return Place(WEIGHTS, weights.plain(storage.data) + region.byte_offset)
        return Place(ARENA, offsets[storage] + region.byte_offset)

    def layer(call: Call) -> Layer:
        module = modules[call.task]
        constants = {n: arg for n, arg in enumerate(call.args) if isinstance(arg, np.ndarray)}

        def packed(packing: Packing) -> Place:
            if tables and packing.is_gathered and packing.nbytes >= _LEAST_TABLE_BYTES:
                return Place(TABLES, tables.packed(module, packing, constants))
            return Place(WEIGHTS, weights.packed(module, packing, constants))

        places = (
            *(place(arg) for arg in call.args if isinstance(arg, Region)),
            *map(packed, module.packings),
            Place(ARENA, offsets[call]),
        )
        return Layer(module.executable, places, call.task.desc, call.task.key)

    return Bucket(_infos(plan.inputs), _infos(plan.outputs), tuple(map(layer, plan.calls)), arena_bytes)


def _lifetimes(plan: Plan, modules: Mapping[Task, Module]) -> dict[Storage | Call, Lifetime]:
    """Of each activation, and of each call's workspace."""
    outside = {*plan.inputs, *plan.outputs}
    lifetimes: dict[Storage | Call, Lifetime] = {}
    for n, call in enumerate(plan.calls):
        lifetimes[call] = Lifetime(modules[call.task].workspace_bytes, n, n)
        for storage in (arg.storage for arg in call.args if isinstance(arg, Region)):
            if storage.data is None and storage not in outside:
                lifetimes[storage] = Lifetime(
                    storage.nbytes, lifetimes[storage].first if storage in lifetimes else n, n
                )
    return lifetimes


def _infos(storages: Sequence[Storage]) -> tuple[TensorInfo, ...]:
    return tuple(TensorInfo(each.name, tuple(map(int, each.shape)), each.dtype) for each in storages)
