"""Tiles and regions along an open axis, whose extent only a run knows.

A tile size is a wish there. Each run divides the axis evenly into tiles of about that size, so that no extent leaves a
sliver, or one thread with more to do than the others. An attached stage's region is cut at the edges.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

from autosched.schedule.nest import REGISTER, Nest
from autosched.te import ir
from autosched.te.affine import Linear, linear, of_size
from autosched.te.dim import Size, ceil_div, is_fixed, is_positive, maximum, minimum

_HEADROOM = 2  # a tile that covers the hint is taken to be so many times as large


@dataclass(frozen=True, slots=True)
class Steps:
    """Those of one axis's two outer loops, in register tiles. None where there is no such loop."""

    steps: tuple[Size | None, Size | None]
    limits: tuple[Size, Size]
    """No step is larger. They are fixed wherever they can be, as they size the attached stages' memory."""


def plan_steps(nest: Nest, n: int, capacity: Size, multiple: int, nests: Sequence[Nest]) -> Steps:
    """For the nest's axis `n`, of at most `capacity` elements. Its outermost tiles come in a `multiple`."""
    register = int(nest.tiles[0, REGISTER, n])
    hinted, most = -(-int(nest.extent[0, n]) // register), ceil_div(capacity, register)
    outer, middle = (int(size) // register for size in nest.tiles[0, :REGISTER, n])
    if n >= nest.analysis.spatial:  # Its blocks meet in one chain of additions.
        step = maximum(_even(most, middle), ceil_div(most, nest.analysis.longest_chain or most))
        return Steps((None, step), (most, step)) if middle < hinted else Steps((None, None), (most, most))
    if _repeats_open_reduction(nest, nest.analysis.axes[n], nests):  # So its tiles grow, and their number stays.
        limits = ceil_div(most, -(-hinted // outer)), ceil_div(most, -(-hinted // middle))
        steps = maximum(limits[0], 1) if outer < hinted else None, maximum(limits[1], 1) if middle < outer else None
        return Steps(steps, limits)
    first: Size | None
    limit: Size
    if outer < hinted:
        first, limit = _even(most, outer, multiple), _largest(outer)
    elif is_fixed(most):
        first, limit = None, most
    elif nest.extent[0, n] == 1 and any(each.parent is nest for each in nests):
        first, limit = 1, 1
    else:
        first, limit = _even(most, _HEADROOM * outer, multiple, alone=True), _largest(_HEADROOM * outer)
    limit = first if isinstance(first, int) else limit
    if middle >= outer:
        return Steps((first, None), (limit, limit))
    second = _even(first or most, middle)
    return Steps((first, second), (limit, second if is_fixed(second) else minimum(limit, _largest(middle))))


def _repeats_open_reduction(nest: Nest, axis: ir.Axis, nests: Sequence[Nest]) -> bool:
    """Whether every tile along the axis would make one again, as a softmax's would its maximum: in square time."""
    varying = {load.buffer for load in ir.loads(nest.analysis.stage.body) if axis in load.free}
    repeated: list[Nest] = []
    for each in reversed(nests):
        if each.parent is nest and each.analysis.name in varying:
            varying |= set(each.analysis.stage.reads)
        elif each.parent is nest or each.parent in repeated:
            repeated.append(each)
    return any(each.analysis.reduction and each.analysis.reduction.is_open for each in repeated)


def _even(total: Size, wanted: int, multiple: int = 1, alone: bool = False) -> Size:
    """The step nearest to `wanted` that divides `total` evenly. If `alone`, a single tile is not divided further."""
    if wanted == 1:
        return 1
    count = maximum((2 * total + wanted) // (2 * wanted), 1)
    spare = ceil_div(count, multiple) * multiple - count
    return maximum(ceil_div(total, count + spare * (is_positive(count - 1) if alone else 1)), 1)


def _largest(wanted: int) -> int:
    return 1 if wanted == 1 else -(-3 * wanted // 2)


@dataclass(frozen=True, slots=True)
class Range:
    """The values from `first` to `last`, of which there are at most `capacity`."""

    first: Linear
    last: Linear
    capacity: Size


def whole_range(extent: Size) -> Range:
    return Range(Linear(), of_size(extent - 1), extent)


def hull(extent: Size, reads: Sequence[tuple[Linear, Mapping[ir.Axis, Range]]]) -> Range:
    """What some indices read of an axis while their own axes run over ranges. It may overhang the axis."""
    parts = [_values(form, ranges) for form, ranges in reads]
    known = [part for part in parts if part is not None]
    if len(known) < len(parts) or len({(frozenset(p.first.terms), frozenset(p.last.terms)) for p in known}) != 1:
        return whole_range(extent)
    first, last = min(known, key=lambda p: p.first.offset).first, max(known, key=lambda p: p.last.offset).last
    capacity = reduce(maximum, (part.capacity + part.first.offset - first.offset for part in known))
    return Range(first, last, capacity if is_fixed(capacity) else minimum(capacity, extent))


def _values(form: Linear, ranges: Mapping[ir.Axis, Range]) -> Range | None:
    """None if they could be anywhere."""
    first = last = Linear((), form.offset)
    capacity: Size = 1
    for atom, coefficient in form.terms:
        match atom:
            case ir.Extent():
                part = Range(linear(atom), linear(atom), 1)
            case ir.Axis():
                part = ranges.get(atom) or whole_range(atom.extent)
            case ir.Op(kind="mod", args=(_, ir.Const(value=int(k)))) if k > 0:
                part = whole_range(k)
            case ir.Op(kind="floordiv", args=(a, ir.Const(value=int(k)) as divisor)) if k > 0:
                if (inner := _values(linear(a), ranges)) is None:
                    return None
                low, high = (linear(ir.op("floordiv", end.expr(), divisor)) for end in (inner.first, inner.last))
                aligned = alignment(inner.first) % k == 0
                part = Range(low, high, ceil_div(inner.capacity + (0 if aligned else k - 1), k))
            case _:
                return None
        low, high = (part.first, part.last) if coefficient > 0 else (part.last, part.first)
        first, last = first + low * coefficient, last + high * coefficient
        capacity += abs(coefficient) * maximum(part.capacity - 1, 0)
    return Range(first, last, capacity)


def alignment(form: Linear) -> int:
    """Its values are all multiples of this; 0 if it is always 0."""
    return math.gcd(form.offset, *(coefficient for _, coefficient in form.terms))
