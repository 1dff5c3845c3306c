"""The shape of a broadcast, where an open dimension may turn out to be 1, or to equal another."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from autosched.graph.conditions import distance, require_equal, simplest
from autosched.graph.ir import Edge
from autosched.graph.view import Shape
from autosched.te.dim import Size, interval, is_fixed, is_positive, symbols_of


class _Extent(NamedTuple):
    size: Size
    of_layer: bool
    """Whether it is a layer's result, or computed from one. That is never the side that stretches."""


def broadcast_shape(operands: Sequence[Edge], *shapes: Sequence[Size]) -> Shape:
    given = [*((each.shape, each.source.follows_layer) for each in operands), *((each, False) for each in shapes)]
    if is_fixed(*(size for shape, _ in given for size in shape)):
        return np.broadcast_shapes(*(shape for shape, _ in given))
    rank = max(len(shape) for shape, _ in given)
    rows = [[_Extent(size, flag) for size in (*[1] * (rank - len(shape)), *shape)] for shape, flag in given]
    return tuple(reduce(_common, column).size for column in zip(*rows))


def _common(a: _Extent, b: _Extent) -> _Extent:
    if 1 in (a.size, b.size):
        return b if a.size == 1 else a
    if len(wide := [each for each in (a, b) if interval(each.size)[1] != 1]) == 1:  # as in `x[:, :1] * x`
        return wide[0]
    rigid = [each for each in (a, b) if each.of_layer or is_fixed(each.size)]
    if a.size == b.size or len(rigid) == 2 or set(symbols_of([a.size])) & set(symbols_of([b.size])):
        require_equal(a.size, b.size, f"cannot broadcast {a.size} with {b.size}")
        return _Extent(simplest(a.size, b.size), a.of_layer or b.of_layer)
    return rigid[0] if rigid else _Extent(b.size + (a.size - b.size) * is_positive(distance(a.size, 1)), False)
