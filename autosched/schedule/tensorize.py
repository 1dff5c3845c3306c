"""A sum of products of narrow values, rewritten for a dot instruction.

Each operand is read in words of neighbouring terms. From there on the stage is a product like any other, with
fewer terms, and every rule and the estimate treat it so.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from autosched.errors import ScheduleError
from autosched.schedule.rewrites import simplified, temporary
from autosched.schedule.state import Rewrite, State
from autosched.target.dots import DOTS, WORD_BYTES, Dot
from autosched.te import ir
from autosched.te.affine import linear, reads_data, within
from autosched.te.dag import Buffer, Stage
from autosched.te.definition import Definition
from autosched.te.dim import Size, ceil_div
from autosched.te.dtype import FLOAT32, INT8, INT16, UINT8, DType
from autosched.te.ranges import Range, is_inside, limits, value_range


class Operand(NamedTuple):
    """`factor - shift` fits `dtype`."""

    factor: ir.Expr
    dtype: DType
    shift: int = 0


class BitField(NamedTuple):
    """`byte // place & mask`"""

    byte: ir.Load
    place: ir.Expr
    mask: int

    def of_each_byte(self, word: ir.Expr) -> ir.Expr:
        masks = int.from_bytes(bytes([self.mask] * word.dtype.itemsize))
        return ir.op("and", ir.op("floordiv", word, ir.cast(self.place, word.dtype)), ir.const(masks, word.dtype))


@dataclass(frozen=True, slots=True)
class Tensorize(Rewrite):
    """Sum along one axis with a dot instruction. An operand that does not lie ready in memory is copied first.

    y[i, j] = sum(int32(x[i, r]) * int32(w[r, j]) for r in range(64))
        →   w.words[j, r] = w[r, j]
            y[i, j] = sum(sdot(x[i, 4r : 4r + 4], w.words[j, 4r : 4r + 4]) for r in range(16))

    One operand may be shifted into the instruction's range. The other's sum, times that shift, is then added. Codes
    that share bytes are read so, and cut out of whole words.
    """

    stage: str
    axis: str
    instruction: str

    def rewritten(self, state: State) -> State:
        stage, dot, definition = state.stage(self.stage), DOTS.get(self.instruction), state.definition
        axes = [axis for axis in summed_axes(stage) if axis.name == self.axis]
        if not (dot and axes and (operands := operands_for(definition, stage, dot))):
            raise ScheduleError(f"The instruction {self.instruction!r} cannot sum {self.stage!r} along {self.axis!r}.")
        reduce, [axis] = stage.body, axes
        assert isinstance(reduce, ir.Reduce)
        short = ir.Axis(axis.name, ceil_div(axis.extent, dot.terms))
        added: dict[Stage, str] = {}
        words = []
        for letter, operand in zip("ab", operands, strict=True):
            field = bit_field(operand, axis, definition.by_name)
            stored = Operand(field.byte, field.byte.dtype) if field else operand
            if (load := _in_memory(stored, axis, dot.terms, definition.by_name)) is None:
                copy, load = _copy(letter + stage.name[1:], stored, axis, short.extent * dot.terms, definition.by_name)
                added[copy] = f"{definition.by_name[ir.loads(operand.factor)[0].buffer].label}.words"
            # Bytes that stand for 16-bit operands make half a word, with their sign.
            bits = operand.dtype.bits * dot.terms
            word = DType(f"{operand.dtype.kind if bits == 16 else 'int'}{bits}")
            load = ir.Load(load.buffer, (*load.indices[:-1], (linear(short) * dot.terms).expr()), word)
            words.append(field.of_each_byte(load) if field else load)
        term, axes = ir.Op(dot.name, tuple(words), reduce.dtype), [short if x is axis else x for x in reduce.axes]
        body: ir.Expr = ir.Reduce((simplified(term),), tuple(axes), reduce.combine, reduce.identity, 0)
        for shifted, other in (operands, operands[::-1]):
            if shifted.shift:
                term = ir.op("mul", other.factor, _wrapped(shifted.shift, reduce.dtype))
                own = tuple(each for each in stage.axes if each in term.free)
                sums = Stage(f"s{stage.name[1:]}", own, ir.with_children(reduce, (term,)))
                added[sums] = f"{definition.by_name[stage.name].label}.shift"
                body = ir.op("add", body, ir.Load(sums.name, own, reduce.dtype))
        changes = {stage.name: (*added, Stage(stage.name, stage.axes, body))}
        return state.with_stages(changes, *(temporary(each, label) for each, label in added.items()))


def _factors(stage: Stage) -> tuple[ir.Expr, ...]:
    match stage.body:
        case ir.Reduce(kind="add", sources=(ir.Op(kind="mul") as term,)) if term.dtype.bits == 8 * WORD_BYTES:
            return term.args if all(map(ir.loads, term.args)) and not any(map(reads_data, _indices(term))) else ()
    return ()


def _indices(expr: ir.Expr) -> Iterator[ir.Expr]:
    return (index for load in ir.loads(expr) for index in load.indices)


def summed_axes(stage: Stage) -> list[ir.Axis]:
    """Those along which both factors of a sum of products vary, and which no index mixes with others."""
    factors = _factors(stage)
    mixed = {axis for each in factors for index in _indices(each) if len(index.free) > 1 for axis in index.free}
    axes = getattr(stage.body, "axes", ()) if factors else ()
    return [axis for axis in axes if axis not in mixed and all(axis in each.free for each in factors)]


def operands_for(definition: Definition, stage: Stage, dot: Dot) -> tuple[Operand, Operand] | None:
    """The factors in the instruction's order, if their values provably fit it. With the cheapest shift, if any."""
    factors, (left, right) = _factors(stage), map(DType, dot.operands)
    if stage.body.dtype.is_float or left.is_float:
        fits = left.is_float and all(_is_half(each, left, _half_stages(definition, left)) for each in factors)
        return (Operand(factors[0], left), Operand(factors[1], right)) if fits else None
    ranges = _stage_ranges(definition)

    def is_constant(factor: ir.Expr) -> bool:
        return all(load.buffer in definition.constant_names for load in ir.loads(factor))

    def fitted(factor: ir.Expr, dtype: DType, allowed: Range) -> Operand | None:
        low, high = own = value_range(factor, lambda load: ranges[load.buffer])
        if is_inside(own, allowed):
            narrower = (each for each in (INT8, UINT8) if is_inside(own, limits(each)))
            return Operand(factor, next(narrower, dtype) if dtype == INT16 and is_constant(factor) else dtype)
        return Operand(factor, dtype, low - allowed[0]) if high - low <= allowed[1] - allowed[0] else None

    found = []
    for a, b in (factors, factors[::-1]):
        first = fitted(a, left, limits(left))
        is_small = first and is_inside(value_range(a, lambda load: ranges[load.buffer]), (0, limits(left)[1] // 2))
        second = fitted(b, right, (-dot.largest, dot.largest) if dot.largest and not is_small else limits(right))
        if first and second and not (first.shift and second.shift):
            found.append(
                ((first, second), bool(first.shift) * (2 - is_constant(b)) + bool(second.shift) * (2 - is_constant(a)))
            )
    return min(found, key=lambda each: each[1])[0] if found else None


def bit_field(operand: Operand, axis: ir.Axis, buffers: Mapping[str, Buffer]) -> BitField | None:
    """If the operand is some bits of a byte, the same ones all along the axis."""
    match operand.factor:
        case ir.Op(kind="and", args=(ir.Op(kind="floordiv", args=(wide, place)), ir.Const(value=int(mask)))):
            byte = _as(wide, UINT8)
        case _:
            return None
    places = buffers[place.buffer].values if isinstance(place, ir.Load) else [getattr(place, "value", 0)]
    inside = places and all(n > 0 and int(n).bit_count() == 1 and n * mask < 256 for n in places) and 0 <= mask < 128
    is_plain = operand.dtype.bits == 8 and not operand.shift and axis not in place.free
    return BitField(byte, place, mask) if inside and is_plain and isinstance(byte, ir.Load) else None


@lru_cache(maxsize=64)
def _stage_ranges(definition: Definition) -> dict[str, Range]:
    integers = [each for each in definition.buffers if not each.dtype.is_float]
    ranges = {b.name: (int(min(b.values)), int(max(b.values))) if b.values else limits(b.dtype) for b in integers}
    for stage in (stage for stage in definition.stages if stage.name in ranges):
        ranges[stage.name] = value_range(stage.body, lambda load: ranges[load.buffer])
    return ranges


@lru_cache(maxsize=64)
def _half_stages(definition: Definition, half: DType) -> set[str]:
    names: set[str] = set()
    for stage in definition.stages:
        if _is_half(stage.body, half, names):
            names.add(stage.name)
    return names


def _is_half(expr: ir.Expr, half: DType, stages: set[str]) -> bool:
    """Whether that type holds its every value."""
    match expr:
        case ir.Load(buffer=name) if name in stages:
            return True
        case ir.Const(value=value):
            if not expr.dtype.is_float or expr.dtype.bits > 32:
                return False
            if half.kind == "bfloat":  # which NumPy may not have learnt yet
                return not np.float32(value).view(np.uint32) & 0xFFFF
            return ir.const(value, half).value == value
        case ir.Op(kind="cast" | "select", args=args, type=dtype) if dtype == FLOAT32:
            return all(_is_half(each, half, stages) for each in args[-2:])
    return expr.dtype == half


def _in_memory(operand: Operand, axis: ir.Axis, terms: int, buffers: Mapping[str, Buffer]) -> ir.Load | None:
    """The load, if whole words of the operand can be read where it lies."""
    load = _as(operand.factor, operand.dtype)
    if operand.shift or not isinstance(load, ir.Load) or (buffer := buffers[load.buffer]).role == "table":
        return None
    along = load.indices[-1] is axis and all(axis not in index.free for index in load.indices[:-1])
    rows = (buffer.shape[-1], buffer.strides[-1]) == (axis.extent, 1)
    return load if along and rows and all(size % terms == 0 for size in (axis.extent, *buffer.strides[:-1])) else None


def _copy(
    name: str, operand: Operand, axis: ir.Axis, length: Size, buffers: Mapping[str, Buffer]
) -> tuple[Stage, ir.Load]:
    """A stage whose last axis is `axis`, padded with zeros; and the load that replaces the operand.

    A window's index becomes one axis, so that the copy is no larger than the tensor.
    """
    extents: dict[ir.Expr, set[Size]] = {}
    for load in ir.loads(operand.factor):
        for index, extent in zip(load.indices, buffers[load.buffer].shape, strict=True):
            extents.setdefault(index, set()).add(extent)
    windows = {
        index: ir.Axis(f"w{n}", *own)
        for n, (index, own) in enumerate(extents.items())
        if len(index.free) > 1 and len(own) == 1 and within(index, next(iter(own)))
    }
    factor = ir.substitute(operand.factor, windows)
    used = dict.fromkeys(node for node in ir.walk(factor) if isinstance(node, ir.Axis) and node is not axis)
    in_order = [*(node for index in _indices(factor) for node in ir.walk(index) if node in used), *used]
    axes = {each: ir.Axis(f"i{n}", each.extent) for n, each in enumerate(dict.fromkeys(in_order))}
    axes[axis] = last = ir.Axis(f"i{len(axes)}", length)
    body = _as(ir.substitute(factor, axes), operand.dtype)
    if operand.shift:
        body = ir.op("sub", body, _wrapped(operand.shift, operand.dtype))
    if length != axis.extent:
        body = ir.op("select", ir.op("lt", last, ir.index(axis.extent)), body, ir.const(0, operand.dtype))
    original: dict[ir.Expr, ir.Expr] = {new: index for index, new in windows.items()}
    return Stage(name, tuple(axes.values()), body), ir.Load(name, tuple(original.get(x, x) for x in axes), body.dtype)


def _as(factor: ir.Expr, dtype: DType) -> ir.Expr:
    """Cast to a type that holds it, or to its low bits. That undoes a widening."""
    while isinstance(factor, ir.Op) and factor.kind == "cast" and factor.dtype.bits > dtype.bits:
        if factor.args[0].dtype.is_float != dtype.is_float or factor.args[0].dtype.bits > factor.dtype.bits:
            break
        factor = factor.args[0]
    return ir.cast(factor, dtype)


def _wrapped(number: int, dtype: DType) -> ir.Const:
    return ir.const(np.array(number).astype(dtype).item(), dtype)
