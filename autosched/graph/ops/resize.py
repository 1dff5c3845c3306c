"""Resizing along one axis: every result is a weighted sum of a few inputs, and both follow from the sizes."""

import functools
import math
from collections.abc import Callable

import numpy as np

from autosched import te
from autosched.graph.ir import Edge, constant
from autosched.graph.ops.base import Map, add, mul
from autosched.graph.ops.elementwise import cast, equal, maximum, minimum, where
from autosched.graph.ops.movement import take
from autosched.graph.ops.reductions import reduce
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


_floor = Map("floor", te.floor)


def interpolate_open(x: Edge, axis: int, places: Edge, cubic: float | None) -> Edge:
    """`interpolate`, at places that each run computes."""
    weigh = Map("weight", lambda place, source: _weight(te.abs(source - place), cubic, te.if_then_else), smooth=True)
    terms = []
    for offset in (0, 1) if cubic is None else (-1, 0, 1, 2):
        sources = add(_floor(places), offset)
        share = cast(weigh(places, sources), x.dtype).reshape([*places.shape, *[1] * (x.rank - 1 - axis)])
        terms.append(where(equal(share, 0), 0, mul(pick_open(x, axis, sources), share)))
    return functools.reduce(add, terms)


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
