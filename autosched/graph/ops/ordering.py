"""Operators in which data say where a result goes: sorting and scattering.

Fusion takes them for lookups. Their operands are thus in memory, where keys are exact and places can be drawn in range.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from autosched import te
from autosched.graph.conditions import require
from autosched.graph.fold import make
from autosched.graph.ir import Edge, Kind, NodeOp, filled
from autosched.graph.ops.base import REDUCERS
from autosched.graph.ops.reductions import reduce
from autosched.graph.stages import Expr, Reader, compute
from autosched.graph.view import Order, Shape
from autosched.te.dim import Size
from autosched.te.dtype import INT64
from autosched.te.ordering import ranked, scattered, with_item


@dataclass(frozen=True)
class Argsort(NodeOp):
    kind = Kind.LOOKUP
    name = "argsort"
    axis: int
    descending: bool

    def define(self, operands: Sequence[Reader], shape: Shape, order: Order) -> Reader:
        [x] = operands
        other = te.reduce_axis((0, x.shape[self.axis]), name="r")

        def element(*at: Expr) -> Expr:
            return ranked(x[with_item(at, self.axis, other)], other, at[self.axis], self.descending)

        return compute(shape, order, element, self.name)


def argsort(x: Edge, axis: int, count: Size, descending: bool = False) -> Edge:
    """The positions of the first `count` elements along `axis`, in a stable order in which NaN is the largest."""
    shape = with_item(x.shape, axis, count)
    return filled(0, shape, INT64) if x.size == 0 else make(Argsort(axis, descending), [x], shape, INT64)


@dataclass(frozen=True)
class ScatterReduce(NodeOp):
    kind = Kind.LOOKUP
    name = "scatter"
    reducer: str
    axis: int

    def define(self, operands: Sequence[Reader], shape: Shape, order: Order) -> Reader:
        places, values = operands
        other = te.reduce_axis((0, values.shape[self.axis]), name="r")

        def element(*at: Expr) -> Expr:
            source = with_item(at, self.axis, other)
            return scattered(REDUCERS[self.reducer], values[source], places[source], other, at[self.axis])

        return compute(shape, order, element, self.name)


def scatter_reduce(reducer: str, places: Edge, values: Edge, axis: int, extent: Size) -> Edge:
    """Each value is reduced into its place along `axis`, by one of `REDUCERS`. The places are broadcast."""
    shape = with_item(values.shape, axis, extent)
    if values.size == 0:
        return reduce(reducer, values, [axis]).broadcast(shape)
    if extent == 0:
        require(-values.size, "there is no place to scatter to")
    return make(ScatterReduce(reducer, axis), [places.broadcast(values.shape), values], shape, values.dtype)
