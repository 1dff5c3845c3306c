"""Reductions, and what is made of them: norms, softmax, running sums."""

import dataclasses
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from autosched import te
from autosched.graph.fold import make
from autosched.graph.ir import Edge, Kind, Node, NodeOp, filled
from autosched.graph.ops.base import REDUCERS, Map, ReduceOp, add, div, exp, is_shifted_exp, mul, reciprocal, sqrt, sub
from autosched.graph.ops.elementwise import (
    absolute,
    both,
    cast,
    divide,
    either,
    equal,
    floor_divide,
    isnan,
    less,
    log,
    modulo,
    square,
    where,
)
from autosched.graph.ops.sizes import iota
from autosched.graph.stages import Expr, Reader, compute, reduce_axes
from autosched.graph.view import Order, Shape
from autosched.te import max_value, min_value
from autosched.te.dim import product
from autosched.te.dtype import INT64
from autosched.te.ordering import with_item

_log1p = Map("log1p", te.log1p, smooth=True)
_same, _below = (dataclasses.replace(each, smooth=True) for each in (equal, less))
"""For choosing between two formulas of one value."""


def reduce(name: str, x: Edge, axes: Collection[int]) -> Edge:
    """One of `REDUCERS`. The reduced dimensions stay, with one element."""
    shape = [1 if dim in axes else extent for dim, extent in enumerate(x.shape)]
    if x.size == 0:
        bounds = {"max": min_value(x.dtype), "min": max_value(x.dtype)}
        identity = bounds[name].expr.value if name in bounds else name == "product"  # type: ignore[attr-defined]
        return filled(identity, shape, x.dtype)
    if tuple(shape) == x.shape:
        return x
    order = [*(dim for dim in range(x.rank) if dim not in axes), *sorted(axes)]
    labels = tuple(order.index(dim) for dim in range(x.rank))
    kept = [x.shape[dim] for dim in order if dim not in axes]
    return make(ReduceOp(name, (labels,)), [x], kept, x.dtype).reshape(shape)


def mean(x: Edge, axes: Collection[int]) -> Edge:
    """That of integers is exact, and rounded towards zero, even where their sum would not fit their type."""
    count = product(x.shape[dim] for dim in axes)
    if x.dtype.is_float:
        return div(reduce("sum", x, axes), count)
    if x.dtype != INT64:
        return cast(divide(reduce("sum", cast(x, INT64), axes), count), x.dtype)
    rest = reduce("sum", modulo(x, count), axes)
    floor = add(reduce("sum", floor_divide(x, count), axes), floor_divide(rest, count))
    return add(floor, cast(both(less(floor, 0), less(0, modulo(rest, count))), x.dtype))


def softmax(x: Edge, axes: Collection[int]) -> Edge:
    powers = exp(sub(x, reduce("max", x, axes)))
    return div(powers, reduce("sum", powers, axes))


def log_softmax(x: Edge, axes: Collection[int]) -> Edge:
    shifted = sub(x, reduce("max", x, axes))
    return sub(shifted, logarithm(reduce("sum", exp(shifted), axes)))


def logarithm(x: Edge) -> Edge:
    """Of a softmax's sum, the largest term is 1. It is kept apart, or the others would be rounded away."""
    match x.source:
        case Node(op=ReduceOp(name="sum") as total, operands=(powers,), shape=shape) if is_shifted_exp(powers.source):
            others = make(total, [where(_same(powers, 1), 0, powers)], shape, x.dtype)
            ones = make(total, [cast(_same(powers, 1), x.dtype)], shape, x.dtype)
            return where(_same(ones, 0), log(others), _log1p(add(others, sub(ones, 1)))).through(x.view)
    return log(x)


def log_sum_exp(x: Edge, axes: Collection[int]) -> Edge:
    top = reduce("max", x, axes)
    shift = where(_below(absolute(top), math.inf), top, 0)  # inf - inf would be NaN
    return add(log(reduce("sum", exp(sub(x, shift)), axes)), shift)


def standardize(x: Edge, axes: Collection[int], epsilon: float) -> tuple[Edge, Edge, Edge]:
    """`x` with mean 0 and variance 1; its mean; the reciprocal of its standard deviation."""
    centre = mean(x, axes)
    deviation = sub(x, centre)
    scale = reciprocal(sqrt(add(mean(square(deviation), axes), epsilon)))
    return mul(deviation, scale), centre, scale


def positions(x: Edge, axis: int) -> Edge:
    """0, 1, 2, ... along `axis`, ready to broadcast against `x`."""
    return iota(x.shape[axis]).reshape([x.shape[axis], *[1] * (x.rank - 1 - axis)])


def arg_extremum(name: str, x: Edge, axis: int, last: bool = False) -> Edge:
    """Where the "max" or "min" is. As in NumPy and PyTorch, a NaN is the extremum."""
    found = either(equal(x, reduce(name, x, [axis])), isnan(x))
    return reduce("max" if last else "min", where(found, positions(x, axis), -1 if last else x.shape[axis]), [axis])


@dataclass(frozen=True)
class Scan(NodeOp):
    """A running reduction."""

    kind = Kind.LIGHT
    name = "scan"
    reducer: str
    axis: int
    exclusive: bool
    reverse: bool

    def define(self, operands: Sequence[Reader], shape: Shape, order: Order) -> Reader:
        [other] = reduce_axes([shape[self.axis]])

        def element(*at: Expr) -> Expr:
            low, high = (at[self.axis], other) if self.reverse else (other, at[self.axis])
            term = operands[0][with_item(at, self.axis, other)]
            axes = [] if isinstance(other, int) else [other]
            return REDUCERS[self.reducer](term, axis=axes, where=low < high if self.exclusive else low <= high)

        return compute(shape, order, element, self.name)


def running(reducer: str, x: Edge, axis: int, exclusive: bool = False, reverse: bool = False) -> Edge:
    return make(Scan(reducer, axis, exclusive, reverse), [x], x.shape, x.dtype)
