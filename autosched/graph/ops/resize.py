"""Resizing along one axis: every result is a weighted sum of a few inputs, and both follow from the sizes."""

import functools
import itertools
import math
from collections.abc import Callable

import numpy as np

from autosched import te
from autosched.graph.ir import Edge, constant
from autosched.graph.ops.base import Map, add, div, mul, sub
from autosched.graph.ops.elementwise import both, cast, equal, less, less_equal, maximum, minimum, where
from autosched.graph.ops.movement import take
from autosched.graph.ops.reductions import reduce
from autosched.graph.ops.selection import counted
from autosched.graph.ops.sizes import iota
from autosched.graph.stages import Expr
from autosched.te.dtype import INT64

_MOST_TAPS_UNROLLED = 4


def pick(x: Edge, axis: int, sources: np.ndarray) -> Edge:
    """The elements at `sources`, clamped. Repeating each equally often needs no indices."""
    extent = int(x.shape[axis])
    sources = np.clip(sources, 0, extent - 1).astype("int64")
    repeats = len(sources) // extent
    if not np.array_equal(sources, np.repeat(np.arange(extent), repeats)):
        return take(x, constant(sources), axis)
    return repeat(x, axis, repeats)


def repeat(x: Edge, axis: int, repeats: int) -> Edge:
    outer, extent, inner = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    repeated = x.reshape([*outer, extent, 1, *inner]).broadcast([*outer, extent, repeats, *inner])
    return repeated.reshape([*outer, extent * repeats, *inner])


def pick_open(x: Edge, axis: int, sources: Edge) -> Edge:
    """`pick`, with whole numbers that each run computes."""
    return take(x, minimum(maximum(cast(sources, INT64), 0), x.shape[axis] - 1), axis)


def _weight(d: Expr, cubic: float | None, choose: Callable[..., Expr]) -> Expr:
    """Of an input at a distance. `choose` is NumPy's `where`, or that of `te`."""
    if cubic is None:
        return choose(d < 1, 1 - d, 0)
    far = choose(d < 2, cubic * (((d - 5) * d + 8) * d - 4), 0)
    return choose(d <= 1, ((cubic + 2) * d - (cubic + 3)) * d * d + 1, far)


_floor, _ceil = Map("floor", te.floor), Map("ceil", te.ceil)


def interpolate_open(
    x: Edge, axis: int, places: Edge, cubic: float | None, stretch: Edge | None, exclude_outside: bool
) -> Edge:
    """`interpolate`, at places that each run computes."""
    size, ones, reach = places.size, [1] * (x.rank - 1 - axis), 1 if cubic is None else 2
    if stretch:
        reach = counted(_ceil(mul(stretch, reach)), 2 * reach)  # type: ignore[assignment]
    places = places.reshape([size, 1])
    sources = add(_floor(places), iota(2 * reach, 1 - reach, dtype=places.dtype))
    distances = div(sub(sources, places), stretch) if stretch else sub(sources, places)
    weights = Map("weight", lambda distance: _weight(te.abs(distance), cubic, te.if_then_else), smooth=True)(distances)
    if exclude_outside:
        weights = where(both(less_equal(0, sources), less(sources, x.shape[axis])), weights, 0)
    if stretch or exclude_outside:
        weights = div(weights, where(equal(totals := reduce("sum", weights, [1]), 0), 1, totals))

    def term(source: Edge, weight: Edge) -> Edge:
        share = cast(weight, x.dtype).reshape([*weight.shape, *ones])
        return where(equal(share, 0), 0, mul(pick_open(x, axis, source), share))

    if stretch:
        return reduce("sum", term(sources, weights), [axis + 1]).reshape([*x.shape[:axis], size, *x.shape[axis + 1 :]])
    taps = ([each.slice(1, n, 1).reshape([size]) for each in (sources, weights)] for n in range(2 * reach))
    return functools.reduce(add, itertools.starmap(term, taps))


def interpolate(
    x: Edge, axis: int, places: np.ndarray, cubic: float | None, stretch: float, exclude_outside: bool
) -> Edge:
    """Linear, or `cubic` with that coefficient. A `stretch` above 1 widens the filter against aliasing."""
    reach = math.ceil((1 if cubic is None else 2) * stretch)
    sources = np.floor(places)[:, None].astype("int64") + np.arange(1 - reach, reach + 1)
    weights = _weight(np.abs(sources - places[:, None]) / stretch, cubic, np.where)
    if exclude_outside:
        weights = weights * ((sources >= 0) & (sources < x.shape[axis]))
    totals = weights.sum(axis=1, keepdims=True)
    used = weights.any(axis=0)
    sources, weights = sources[:, used], (weights / np.where(totals == 0, 1, totals))[:, used]
    # A tap without weight reads where the heaviest does, so that an infinity next door does not become a NaN here.
    sources = np.where(weights == 0, np.take_along_axis(sources, weights.argmax(axis=1)[:, None], 1), sources)
    if weights.shape[1] == 1 and (weights == 1).all():
        return pick(x, axis, sources[:, 0])

    def along(array: np.ndarray) -> Edge:
        return constant(array, x.dtype).reshape([*array.shape, *[1] * (x.rank - 1 - axis)])

    if weights.shape[1] <= _MOST_TAPS_UNROLLED:
        terms = [mul(pick(x, axis, column), along(share)) for column, share in zip(sources.T, weights.T, strict=True)]
        return functools.reduce(add, terms)
    taps = take(x, constant(np.clip(sources, 0, x.shape[axis] - 1)), axis)
    total = reduce("sum", mul(taps, along(weights)), [axis + 1])
    return total.reshape([*x.shape[:axis], len(places), *x.shape[axis + 1 :]])
