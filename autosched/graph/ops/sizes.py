"""Tensors that follow from the open sizes alone: shapes, positions and masks. With fixed sizes they are constants."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np

from autosched import te
from autosched.graph.ir import Edge, Kind, Node, NodeOp, constant
from autosched.graph.stages import Expr, Reader, compute
from autosched.graph.view import Order, Shape
from autosched.te.dim import Size, is_fixed
from autosched.te.dtype import INT64, DType
from autosched.te.tensor import value_of


@dataclass(frozen=True)
class Formula(NodeOp):
    """Each element is `function(*settings, *coordinates)`."""

    kind = Kind.LIGHT
    name: str = field()
    function: Callable[..., Expr]
    settings: tuple[Hashable, ...]
    dtype: DType

    def define(self, operands: Sequence[Reader], shape: Shape, order: Order) -> Reader:
        def element(*at: Expr) -> Expr:
            return value_of(self.function(*self.settings, *map(value_of, at))).astype(self.dtype)

        return compute(shape, order, element, self.name)

    def over(self, *shape: Size) -> Edge:
        return Node(self, (), shape, self.dtype).edge


def _listed(values: Sequence[Size], at: Expr) -> Expr:
    result = value_of(values[-1])
    for n in reversed(range(len(values) - 1)):
        result = te.if_then_else(at <= n, values[n], result)
    return result


def sizes(values: Sequence[Size], dtype: DType = INT64) -> Edge:
    if is_fixed(*values):
        return constant(values, dtype)
    return Formula("sizes", _listed, (tuple(values),), dtype).over(len(values))


def scalar(size: Size) -> Edge:
    return constant(size, INT64) if is_fixed(size) else sizes([size]).reshape(())


def _counted(start: Size, step: int, at: Expr) -> Expr:
    return at * step + start


def iota(count: Size, start: Size = 0, step: int = 1, dtype: DType = INT64) -> Edge:
    if is_fixed(count, start):
        return constant(int(start) + step * np.arange(int(count)), dtype)
    return Formula("iota", _counted, (start, step), dtype).over(count)
