"""Pooling, with a window for every dimension."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autosched import te
from autosched.graph.fold import make
from autosched.graph.ir import Edge, Kind, Node, NodeOp, constant, times
from autosched.graph.ops import window
from autosched.graph.ops.base import REDUCERS, averaged, mul
from autosched.graph.ops.reductions import reduce
from autosched.graph.ops.sizes import Formula
from autosched.graph.ops.window import Window, padded_for
from autosched.graph.stages import Expr, Reader, compute, reduce_axes, reduced
from autosched.graph.view import Order, Shape
from autosched.te.dim import Size, is_fixed, never_negative


@dataclass(frozen=True)
class Pooling(NodeOp):
    kind = Kind.HEAVY
    name = "pool"
    reducer: str
    windows: tuple[Window, ...]

    def define(self, operands: Sequence[Reader], shape: Shape, order: Order) -> Reader:
        [x] = operands
        neutral = te.min_value(x.dtype) if self.reducer == "max" else te.const(0, x.dtype)
        source = padded_for(x, self.windows, shape, neutral)
        taps = reduce_axes([each.size for each in self.windows])

        def element(*at: Expr) -> Expr:
            return reduced(REDUCERS[self.reducer], source[list(map(Window.position, self.windows, at, taps))], taps)

        return compute(shape, order, element, self.name)

    def reading_order(self, node: Node, position: int) -> Order:
        return (0, *range(2, len(node.shape)), 1)

    def describe(self, node: Node) -> str:
        sliding = [each for each in self.windows if each != Window()] or [Window()]
        return f"{self.reducer} pool {window.describe(sliding)} {times(node.shape)}"


def pool(reducer: str, x: Edge, windows: Sequence[Window]) -> Edge:
    """The "max" or "sum" of each window. The windows slide over the last dimensions."""
    every = (*[Window()] * (x.rank - len(windows)), *windows)
    shape = [each.count(n) if n and each != Window() else n for each, n in zip(every, x.shape, strict=True)]
    covers = [
        n == 1 == each.dilation and never_negative(each.size - each.before - extent)
        for each, n, extent in zip(every, shape, x.shape)
    ]
    if all(whole or each == Window() for each, whole in zip(every, covers, strict=True)):
        return reduce(reducer, x, [dim for dim, whole in enumerate(covers) if whole])
    return make(Pooling(reducer, every), [x], shape, x.dtype)


def average_pool(x: Edge, windows: Sequence[Window], count_padding: bool) -> Edge:
    """What overhangs the padding in the last window never counts."""
    counts, varying = [], []
    for dim, (each, extent) in enumerate(zip(windows, x.shape[-len(windows) :], strict=True)):
        low, high = (-each.before, extent + each.after) if count_padding else (0, extent)
        count, first = each.count(extent), -each.before
        if is_fixed(count, first, high):
            taps = each.position(np.arange(int(count))[:, None], np.arange(each.size)) + first
            counts.append(((taps >= low) & (taps < high)).sum(axis=1))
        elif never_negative(first - low) and never_negative(high - first - (count - 1) * each.stride - each.span):
            counts.append(np.array([each.size]))
        else:
            counts.append(np.array([1]))
            own = Formula("count", _taps_between, (each, low, high), x.dtype).over(count)
            varying.append(own.reshape([count, *[1] * (len(windows) - 1 - dim)]))
    terms = np.maximum(functools.reduce(np.multiply.outer, counts), 1)
    fixed = constant(terms.flat[0] if np.ptp(terms) == 0 else terms, x.dtype)
    return averaged(pool("sum", x, windows), functools.reduce(mul, varying, fixed))


def _taps_between(window: Window, low: Size, high: Size, at: Expr) -> Expr:
    def before(place: Size) -> Expr:
        return te.min(te.max(-((at * window.stride - window.before - place) // window.dilation), 0), window.size)

    return te.max(before(high) - before(low), 1)
