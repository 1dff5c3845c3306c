"""The meaning of a definition, by NumPy. Every schedule must agree with it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from autosched.te import ir
from autosched.te.dag import Buffer, Stage
from autosched.te.definition import Definition
from autosched.te.dtype import FLOAT64, DType
from autosched.te.evaluate_sweeps import out_of_range, swept
from autosched.te.grid import OPERATIONS, Grid
from autosched.te.indices import checked_indices
from autosched.te.ranges import value_range
from autosched.te.running import Running, running

_PLAIN = ("add", "mul", "min", "max", "and", "or")
_BLOCK = 1 << 21  # elements of the largest temporary


def evaluate(definition: Definition, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The outputs, given the other arguments in order. `Definition.at` must have fixed every open size."""
    given = [arg for arg in definition.args if arg.role != "output"]
    arrays = {arg.name: np.asarray(x, arg.dtype).reshape(arg.shape) for arg, x in zip(given, inputs, strict=True)}
    outputs = [arg.name for arg in definition.args if arg.role == "output"]
    compute(definition, outputs, arrays)
    return [arrays[name] for name in outputs]


def compute(definition: Definition, wanted: Sequence[str], arrays: dict[str, np.ndarray]) -> None:
    """Add the `wanted` buffers to `arrays`, and whatever else they need that is not there yet."""
    needed = set(wanted)
    for stage in reversed(definition.stages):
        if stage.name in needed and stage.name not in arrays:
            needed.update(stage.reads)
    for buffer in definition.buffers:
        if buffer.role == "table":
            arrays[buffer.name] = np.array(buffer.values, buffer.dtype).reshape(buffer.shape)
    with np.errstate(all="ignore"):
        for stage in definition.stages:
            if stage.name in needed and stage.name not in arrays:
                arrays[stage.name] = _stage(stage, arrays, definition.by_name)


def _stage(stage: Stage, arrays: Mapping[str, np.ndarray], buffers: Mapping[str, Buffer]) -> np.ndarray:
    if isinstance(body := stage.body, ir.Sweep):
        if body.kind != "scan":
            return swept(stage, body, arrays, buffers)
        body = body.reduction
    result = np.empty([axis.extent for axis in stage.axes], body.dtype)
    if not result.size:
        return result
    if isinstance(body, ir.Reduce) and any(axis.extent == 0 for axis in body.axes):
        return np.full_like(result, body.identity[body.pick].value)
    if (found := running(body)) and found.reduction.kind in _PLAIN:
        return _accumulated(
            _stage(replace(stage, body=found.term), arrays, buffers), found, stage.axes.index(found.axis)
        )
    inner = {axis: range(axis.extent) for axis in (body.axes if isinstance(body, ir.Reduce) else ())}
    factors = _factors(body, arrays)
    checks = checked_indices(body, buffers)
    temporaries = [frozenset(stage.axes), *(factor.free for factor in factors)]
    if not factors:
        temporaries.append(frozenset((*stage.axes, *inner)))
    for block in _blocks({axis: range(axis.extent) for axis in stage.axes}, inner, temporaries):
        grid = Grid(block | inner, arrays, buffers)
        for outside, load in checks:
            if grid.value(outside).any():
                raise out_of_range(buffers[load.buffer])
        if not isinstance(body, ir.Reduce):
            values = grid.value(body)
        elif factors:
            values = _contract(grid, factors, len(block))
            values = values if body.dtype.is_float else values.astype(ir.INDEX)  # so that storing it wraps
        else:
            values = _fold(grid, body, len(block))
        result[tuple(slice(span.start, span.stop) for span in block.values())] = values
    return result


def _accumulated(terms: np.ndarray, found: Running, dim: int) -> np.ndarray:
    reduce, step = found.reduction, -1 if found.is_reversed else 1
    terms = np.moveaxis(terms, dim, 0)[::step]
    terms = np.concatenate([np.full_like(terms[:1], reduce.identity[0].value), terms])
    results = OPERATIONS[str(reduce.kind)].accumulate(terms, 0, _folded_in(reduce))  # type: ignore[attr-defined]
    return np.moveaxis((results[:-1] if found.is_exclusive else results[1:])[::step], 0, dim).astype(reduce.dtype, "C")


def _folded_in(reduce: ir.Reduce) -> DType:
    return FLOAT64 if reduce.kind == "add" and reduce.dtype.is_float else reduce.dtype


def _blocks(
    block: dict[ir.Axis, range], inner: dict[ir.Axis, range], temporaries: list[frozenset[ir.Axis]]
) -> Iterator[dict[ir.Axis, range]]:
    """Halve the output until every temporary has at most `_BLOCK` elements."""
    ranges = block | inner
    largest = max(temporaries, key=lambda axes: math.prod(len(ranges[axis]) for axis in axes))
    divisible = [axis for axis in block if axis in largest and len(block[axis]) > 1]
    if not divisible or math.prod(len(ranges[axis]) for axis in largest) <= _BLOCK:
        yield block
        return
    axis = max(divisible, key=lambda axis: len(block[axis]))
    middle = len(block[axis]) // 2
    for half in (block[axis][:middle], block[axis][middle:]):
        yield from _blocks(block | {axis: half}, inner, temporaries)


def _factors(body: ir.Expr, arrays: Mapping[str, np.ndarray]) -> list[ir.Expr]:
    """The factors of a sum of products that float64 can make: no zero meets an infinity, and no integer is rounded."""
    if not (isinstance(body, ir.Reduce) and body.kind == "add"):
        return []
    factors: list[ir.Expr] = []
    pending = [body.sources[0]]
    while pending and len(factors) < 8:
        node = pending.pop()
        if isinstance(node, ir.Op) and node.kind == "mul":
            pending += node.args
        else:
            factors.append(node)
    if not body.dtype.is_float and body.size * math.prod(max(map(abs, value_range(x))) for x in factors) >> 53:
        return []
    finite = all(np.isfinite(arrays[name]).all() for name in {load.buffer for load in ir.loads(body)})
    kinds = {node.kind for node in ir.walk(body) if isinstance(node, ir.Op) and node.dtype.is_float}
    plain = kinds <= {"select", "add", "sub", "mul", "abs", "cast"}
    return factors if finite and plain and not pending and len(factors) > 1 else []


def _contract(grid: Grid, factors: list[ir.Expr], spatial: int) -> np.ndarray:
    operands: list[object] = []
    used: set[int] = set()
    for factor in factors:
        value = grid.value(factor)
        dims = [dim for dim, extent in enumerate(value.shape) if extent > 1]
        operands += [value.squeeze().astype("float64", order="C"), dims]
        used.update(dims)
    extents = [len(span) for span in grid.ranges.values()]
    total = np.einsum(*operands, [dim for dim in range(spatial) if dim in used], optimize=True)  # type: ignore[call-overload]
    if (repeats := math.prod(extents[dim] for dim in range(spatial, len(extents)) if dim not in used)) > 1:
        total = total * repeats
    return np.reshape(total, [extents[dim] if dim in used else 1 for dim in range(spatial)])


def _fold(grid: Grid, reduce: ir.Reduce, spatial: int) -> np.ndarray:
    shape = [len(span) for span in grid.ranges.values()]
    values = [np.broadcast_to(grid.value(source), shape) for source in reduce.sources]
    if reduce.kind in _PLAIN:
        inner, dtype = tuple(range(spatial, len(shape))), _folded_in(reduce)
        return np.asarray(OPERATIONS[reduce.kind].reduce(values[0], inner, dtype, initial=reduce.identity[0].value))  # type: ignore[attr-defined]
    values = [value.reshape([*shape[:spatial], -1]) for value in values]
    while values[0].shape[-1] > 1:  # neighbours in pairs, so that the order of the operands is kept
        if values[0].shape[-1] % 2:
            widths = [(0, 0)] * spatial + [(0, 1)]
            values = [np.pad(v, widths, constant_values=e.value) for v, e in zip(values, reduce.identity, strict=True)]
        pairs = Grid({}, {}, {})
        operands = [value[..., side::2] for side in (0, 1) for value in values]
        pairs.values = {ir.Operand(n, DType(operand.dtype.name)): operand for n, operand in enumerate(operands)}
        values = [np.broadcast_to(pairs.value(each), operands[0].shape) for each in reduce.combine]
    return values[reduce.pick][..., 0]
