"""Writing into a copy of a tensor, at constant places or at those that the data name."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from autosched import te
from autosched.graph.ir import Edge, constant, filled
from autosched.graph.ops.base import Map, add, div, mul
from autosched.graph.ops.elementwise import cast, floor_divide, maximum, minimum
from autosched.graph.ops.movement import concat, take
from autosched.graph.ops.ordering import scatter_reduce
from autosched.graph.ops.sizes import iota
from autosched.graph.stages import Expr
from autosched.te.dim import is_fixed, product
from autosched.te.dtype import FLOAT64, INT64

_COMBINED = {"sum": add, "product": mul, "max": maximum, "min": minimum}


def _further(place: Expr, index: Expr, extent: Expr) -> Expr:
    """One more coordinate of a row-major position, which is -1 once any is out of range."""
    index = te.if_then_else(index < 0, index + extent, index)
    return te.if_then_else(te.all(place >= 0, index >= 0, index < extent), place * extent + index, -1)


_position = Map("position", _further)


def scatter(data: Edge, indices: Sequence[Edge], updates: Edge, reducer: str | None = None) -> Edge:
    """`data` after `data[indices] = updates`, where the last of several wins; or with all of them reduced into it."""
    outer, inner = data.shape[: len(indices)], data.shape[len(indices) :]
    grid, size = updates.shape[: updates.rank - len(inner)], product(outer)
    rows, updates = data.reshape([size, *inner]), updates.reshape([product(grid), *inner])
    if updates.size == 0:
        return data
    if reducer is None and is_fixed(*outer, *grid) and all(each.is_known for each in indices):
        sources = np.arange(math.prod(map(int, outer))).reshape(outer)
        written = sources.size + np.arange(int(product(grid))).reshape(grid)
        sources[tuple(each.broadcast(grid).array for each in indices)] = written
        return take(concat([rows, updates], 0), constant(sources), 0)
    places = functools.reduce(
        lambda place, n: _position(place, cast(indices[n], INT64), outer[n]), range(len(outer)), constant(0, INT64)
    )
    places = places.broadcast(grid).reshape([product(grid)])
    column = places.reshape([places.size, *[1] * len(inner)])
    if reducer == "mean":  # The old value counts too. Integers are rounded down.
        wide = FLOAT64 if data.dtype.is_float else INT64
        totals = add(cast(rows, wide), scatter_reduce("sum", column, cast(updates, wide), 0, size))
        counts = add(scatter_reduce("sum", column, filled(1, column.shape, wide), 0, size), 1)
        return cast((div if wide.is_float else floor_divide)(totals, counts), data.dtype).reshape(data.shape)
    if reducer:
        return _COMBINED[reducer](rows, scatter_reduce(reducer, column, updates, 0, size)).reshape(data.shape)
    last = scatter_reduce("max", places, iota(places.size, size), 0, size)
    return take(concat([rows, updates], 0), maximum(last, iota(size)), 0).reshape(data.shape)
