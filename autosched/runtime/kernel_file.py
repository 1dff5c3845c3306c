"""A kernel as data: its schedule and its bound arrays in a network's container, or a network of its one call."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from autosched.errors import ArgumentError
from autosched.runtime.memory import BumpAllocator, allocate
from autosched.runtime.module import Code, Module
from autosched.runtime.network.file import Parts, framed
from autosched.runtime.network.image import (
    ARENA,
    FIRST_TENSOR,
    NUMBER,
    WEIGHTS,
    Bucket,
    Image,
    Layer,
    Location,
    TensorInfo,
)
from autosched.schedule.schedule import Schedule
from autosched.target import Hardware
from autosched.task import Task
from autosched.te.dim import substituted
from autosched.te.sizes import Condition, ShapeReader, conditions_of

_FIRST_VERSION = 2


def pieces_of(schedule: Schedule, hardware: Hardware, bound: Mapping[int, np.ndarray]) -> list[Any]:
    """Without code: a schedule is as lasting as a record, and is built again in a moment."""
    block, offsets = _side_by_side(list(bound.values()))
    arrays = [(n, array.shape, offset) for (n, array), offset in zip(bound.items(), offsets)]
    kernel = {"task": schedule.task.to_json(), "schedule": schedule.to_json(), "bound": arrays}
    return framed(_FIRST_VERSION, ({"hardware": hardware.to_json(), "kernel": kernel}, b"", block, block[:0]))


def contents(parts: Parts) -> tuple[Schedule, Hardware, dict[str, np.ndarray]]:
    """The bound arrays are by name."""
    index, _, block, _ = parts
    schedule = Schedule.from_json(Task.from_json(index["kernel"]["task"]), index["kernel"]["schedule"])
    args = schedule.task.definition.args
    bound = {args[n].label: np.ndarray(shape, args[n].dtype, block, at) for n, shape, at in index["kernel"]["bound"]}
    return schedule, Hardware.from_json(index["hardware"]), bound


def as_image(module: Module, hardware: Hardware, clock: Code, bound: Mapping[int, np.ndarray]) -> Image:
    """Its inputs and outputs are the arguments that are not bound, in their order."""
    args = dict(enumerate(module.args))
    if loose := [arg.label for n, arg in args.items() if arg.role == "constant" and n not in bound]:
        raise ArgumentError(f"A library holds its constants. Export kernel.bind({', '.join(f'{x}=…' for x in loose)}).")
    inputs = [n for n, arg in args.items() if arg.role == "input" and n not in bound]
    outputs = [n for n, arg in args.items() if arg.role == "output"]
    held = [n for n, arg in args.items() if arg.role == "input" and n in bound]
    known = ShapeReader([(args[n].label, args[n].shape) for n in held]).read([bound[n].shape for n in held])
    readable = ShapeReader([("", [substituted(size, known) for size in args[n].shape]) for n in inputs]).sources
    if unknown := [each for each in module.definition.symbols if each.name not in {*known, *readable}]:
        raise ArgumentError(f"A library reads its sizes from its inputs, and none of them has {unknown[0].name!r}.")
    block, offsets = _side_by_side([*(bound[n] for n in held), *(module.pack(x, bound) for x in module.packings)])
    where = {n: Location(FIRST_TENSOR + at, 0) for at, n in enumerate((*inputs, *outputs))}
    where |= {n: Location(WEIGHTS, offset) for n, offset in zip(held, offsets)}
    places = (
        *(where[n] for n in sorted(where)),
        *(Location(WEIGHTS, offset) for offset in offsets[len(held) :]),
        Location(ARENA, 0),
        *(Location(NUMBER, substituted(each.dim, known)) for each in module.executable.symbols),
    )

    def infos(numbers: Sequence[int]) -> tuple[TensorInfo, ...]:
        own = map(args.__getitem__, numbers)
        return tuple(TensorInfo(x.label, tuple(substituted(n, known) for n in x.shape), x.dtype) for x in own)

    layer, arena_bytes = Layer(module.executable, places, "kernel", ""), substituted(module.workspace_bytes, known)
    limits = tuple(Condition(substituted(slack, known), reason) for slack, reason in conditions_of(module.definition))
    return Image(
        hardware, (Bucket(infos(inputs), infos(outputs), (layer,), arena_bytes, limits),), block, block[:0], clock, ()
    )


def _side_by_side(arrays: Sequence[np.ndarray]) -> tuple[np.ndarray, list[int]]:
    allocator = BumpAllocator[int]()
    offsets = [allocator.offset(n, array.nbytes) for n, array in enumerate(arrays)]
    block = allocate(allocator.size)
    for array, offset in zip(arrays, offsets):
        np.ndarray(array.shape, array.dtype, block, offset)[...] = array
    return block, offsets
