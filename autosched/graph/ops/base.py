"""The operators that passes reason about. The others are in the modules beside this one."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from autosched import te
from autosched.graph.broadcast import broadcast_shape
from autosched.graph.fold import make
from autosched.graph.ir import Edge, Kind, Node, NodeOp, constant, filled, times
from autosched.graph.ops.sizes import sizes
from autosched.graph.stages import Expr, Reader, compute, operand, reduce_axes, reduced
from autosched.graph.view import Order, Shape, View
from autosched.te.dim import Dim, Size, product
from autosched.te.dtype import DType

Labels = tuple[tuple[int, ...], ...]


class Loops(NodeOp):
    """An operator in which each dimension of each operand is one loop's index, so that any loop can be split."""

    def loops(self, node: Node) -> Labels:
        """The loop of each dimension of each operand. The first loops are the result's dimensions."""
        raise NotImplementedError

    def with_loops(self, labels: Labels) -> Self:
        return dataclasses.replace(self, labels=labels)  # type: ignore[type-var]

    def axes(self, node: Node, position: int) -> Sequence[int | None]:
        return [label if label < len(node.shape) else None for label in self.loops(node)[position]]


@dataclass(frozen=True)
class Map(Loops):
    """A function of scalars, applied everywhere. Call it on edges and Python numbers; they are broadcast."""

    kind = Kind.MAP
    name: str = field()
    function: Callable[..., Expr]
    smooth: bool = False
    """Whether it has neither a jump nor a singularity, even though its formula compares, divides or takes roots."""

    def __call__(self, *operands: Edge | float | Dim) -> Edge:
        dtype = [each.dtype for each in operands if isinstance(each, Edge)][-1]
        edges = [each if isinstance(each, Edge) else _scalar(each, dtype) for each in operands]
        shape = broadcast_shape(edges)
        dtype = _result_type(self.function, *(edge.dtype for edge in edges))
        if 0 in shape or not all(edge.is_constant for edge in edges):
            return make(self, [edge.broadcast(shape) for edge in edges], shape, dtype)
        edges = [constant(edge.compact if edge.literal is None else edge.literal, edge.dtype) for edge in edges]
        small = broadcast_shape(edges)
        return make(self, [edge.broadcast(small) for edge in edges], small, dtype).broadcast(shape)

    def define(self, operands: Sequence[Reader], shape: Shape, order: Order) -> Reader:
        return compute(shape, order, lambda *at: self.function(*(each[at] for each in operands)), self.name)

    def loops(self, node: Node) -> Labels:
        return (tuple(range(len(node.shape))),) * len(node.operands)

    def with_loops(self, labels: Labels) -> Self:
        return self


def _scalar(number: float | Dim, dtype: DType) -> Edge:
    return sizes([number], dtype).reshape(()) if isinstance(number, Dim) else constant(number, dtype)


@functools.lru_cache(maxsize=1024)
def _result_type(function: Callable[..., Expr], *dtypes: DType) -> DType:
    return function(*(te.placeholder((), dtype)[()] for dtype in dtypes)).dtype


add, sub, mul = Map("add", operator.add), Map("sub", operator.sub), Map("mul", operator.mul)
div, reciprocal = Map("div", operator.truediv), Map("reciprocal", lambda x: 1 / x)
exp, sqrt = Map("exp", te.exp), Map("sqrt", te.sqrt)
averaged = Map("div", lambda total, count: total / count)
"""A division by a constant that becomes a multiplication wherever that is harmless."""


def is_sum(node: Node) -> bool:
    return isinstance(node.op, ReduceOp) and node.op.name == "sum"


def is_shifted_exp(node: Node) -> bool:
    """exp(x - max(...)), as in a softmax."""
    if node.op != exp or node.operands[0].source.op != sub:
        return False
    shift = node.operands[0].source.operands[1].source.op
    return isinstance(shift, ReduceOp) and shift.name == "max"


def _loop_indices(labels: Labels, operands: Sequence[Reader], rank: int) -> dict[int, Expr]:
    """An axis for each loop that is reduced over, in the order in which the first operands lie in memory."""
    extents = {
        own[dim]: operand.shape[dim]
        for own, operand in zip(labels, operands, strict=False)
        for dim in operand.order
        if own[dim] >= rank
    }
    return dict(zip(extents, reduce_axes(list(extents.values())), strict=True))


REDUCERS: dict[str, Callable[..., Expr]] = {
    "sum": te.sum,
    "max": te.max,
    "min": te.min,
    "product": te.comm_reducer(operator.mul, lambda dtype: te.const(1, dtype)),
}


@dataclass(frozen=True)
class ReduceOp(Loops):
    kind = Kind.LIGHT
    name: str = field()
    labels: Labels

    def define(self, operands: Sequence[Reader], shape: Shape, order: Order) -> Reader:
        inner = _loop_indices(self.labels, operands, len(shape))

        def element(*at: Expr) -> Expr:
            index = dict(enumerate(at)) | inner
            return reduced(REDUCERS[self.name], operands[0][[index[n] for n in self.labels[0]]], list(inner.values()))

        return compute(shape, order, element, self.name)

    def loops(self, node: Node) -> Labels:
        return self.labels


@dataclass(frozen=True)
class Product(NodeOp):
    """A sum of products of two operands. If the second is constant, a third is the bias, in the result's shape.

    The bias is there even if it is zero: exporters drop zero biases, and a retrained model must keep its keys. The sum
    is made in the bias's type, and the operands may be narrower. A fourth is the first one's zero point, which pads it.
    """

    kind = Kind.HEAVY
    largest_weight: int | None = field(default=None, kw_only=True)
    """What the weights' values prove. The definition clamps them to it, so that a schedule may rely on it."""

    def sum(self, x: Reader, weights: Reader, shape: Shape, order: Order) -> Reader:
        raise NotImplementedError

    def define(self, operands: Sequence[Reader], shape: Shape, order: Order) -> Reader:
        x, weights, *rest = operands
        if not rest:
            return self.sum(x, weights, shape, order)
        total = self.sum(*self._widened(x, weights, rest[0].dtype, *rest[1:]), shape, order)
        return compute(shape, order, lambda *at: total[at] + rest[0][at], "bias")

    def _widened(self, x: Reader, weights: Reader, dtype: DType, zero: Reader | None = None) -> tuple[Reader, Reader]:
        """Integers are widened as they are multiplied, and the operands of a float sum once, in stages."""

        def staged(source: Reader, function: Callable[..., Expr], *others: Reader) -> Reader:
            return compute(
                source.shape, source.order, lambda *at: function(*(y[at] for y in (source, *others))), "wide"
            )

        if zero and dtype.is_float:
            x = staged(x, lambda code, middle: code.astype(dtype) - middle.astype(dtype), zero)
            return x, staged(weights, lambda code: code.astype(dtype))
        if dtype.is_float:
            return x if x.dtype == dtype else staged(x, lambda half: half.astype(dtype)), weights
        if (largest := self.largest_weight) is not None:
            weights = staged(weights, lambda code: te.min(te.max(code, -largest), largest))
        codes = dataclasses.replace(x, zero=zero[[0] * len(zero.shape)] if zero else None)
        return codes, Reader(weights.shape, dtype, weights.order, lambda at: weights[at].astype(dtype))

    def apply(self, x: Edge, weights: Edge, shape: Sequence[Size]) -> Edge:
        if x.size == 0 or weights.size == 0:
            return filled(0, shape, x.dtype)
        if not weights.is_known:
            return make(self, [x, weights], shape, x.dtype)
        if weights.compact.shape != weights.shape or weights.literal is not None:
            weights = constant(weights.array.reshape(-1)).reshape(weights.shape)
        varying = self.axes(Node(self, (x, weights), tuple(shape), x.dtype), 1)
        bias = np.zeros([extent if dim in varying else 1 for dim, extent in enumerate(shape)] or 1, x.dtype)
        return make(self, [x, weights, spread_over(bias, shape)], shape, x.dtype)


def spread_over(array: np.ndarray, shape: Sequence[Size]) -> Edge:
    """`array` broadcast to `shape`, and never taken for a literal."""
    return constant(array.reshape(-1)).reshape(array.shape if shape else ()).broadcast(shape)


@dataclass(frozen=True)
class Contract(Product, Loops):
    """An einsum of two operands."""

    name = "matmul"
    labels: Labels

    def sum(self, x: Reader, weights: Reader, shape: Shape, order: Order) -> Reader:
        inner = _loop_indices(self.labels, (x, weights), len(shape))

        def element(*at: Expr) -> Expr:
            index = dict(enumerate(at)) | inner
            term = x[[index[n] for n in self.labels[0]]] * weights[[index[n] for n in self.labels[1]]]
            return reduced(te.sum, term, list(inner.values()))

        return compute(shape, order, element, "product")

    def loops(self, node: Node) -> Labels:
        return (*self.labels, tuple(range(len(node.shape))))[: len(node.operands)]

    def with_loops(self, labels: Labels) -> Self:
        return dataclasses.replace(self, labels=labels[:2])

    def own_order(self, node: Node) -> Order:
        return View.dense(node.shape).order

    def describe(self, node: Node) -> str:
        x = node.operands[0]
        inner = product(n for n, label in zip(x.shape, self.labels[0], strict=True) if label >= len(node.shape))
        if not node.operands[2:]:
            return f"matmul {times(node.shape)} over {times([inner])}"
        width = node.operands[2].compact.size
        return f"dense {inner}→{width} ×{times([node.edge.size // width])}"


@dataclass(frozen=True)
class Concat(NodeOp):
    """Each element is selected from one operand. That is the way for pieces which are cheap to compute."""

    kind = Kind.LIGHT
    name = "concat"
    axis: int

    def define(self, operands: Sequence[Reader], shape: Shape, order: Order) -> Reader:
        def element(*at: Expr) -> Expr:
            index, end, result = at[self.axis], shape[self.axis], None
            for piece in reversed(operands):
                start = end - piece.shape[self.axis]
                value = piece[(*at[: self.axis], index - start if start else index, *at[self.axis + 1 :])]
                result, end = value if result is None else te.if_then_else(index < operand(end), value, result), start
            return result

        return compute(shape, order, element, "concat")


@dataclass(frozen=True)
class Join(NodeOp):
    """A concatenation whose pieces are written in place."""

    kind = Kind.JOIN
    name = "join"
    axis: int
