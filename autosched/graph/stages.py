"""Writing `te` stages in a model's own coordinates, whatever the order of the dimensions in memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from autosched import te
from autosched.graph.view import Order, Shape
from autosched.te.dim import Size, is_fixed, never_negative
from autosched.te.dtype import DType
from autosched.te.tensor import value_of

Expr = Any
"""A `te` value, or a Python number."""


@dataclass(frozen=True, slots=True)
class Reader:
    """A tensor that is indexed in the model's coordinates."""

    shape: Shape
    dtype: DType
    order: Order
    load: Callable[[Sequence[Expr]], Expr]
    tensor: te.Tensor | None = None
    zero: Expr = None
    """Of codes: the one that stands for 0, with which they are padded."""

    def __getitem__(self, indices: Sequence[Expr]) -> Expr:
        assert len(indices) == len(self.shape)
        return self.load(indices)


def compute(shape: Shape, order: Sequence[int], body: Callable[..., Expr], name: str) -> Reader:
    """`te.compute` with its axes in `order`, and none for a dimension of one element: `body` gets a 0 for that."""
    kept = [dim for dim in order if shape[dim] != 1]

    def element(*axes: Expr) -> Expr:
        given = dict(zip(kept, axes, strict=True))
        return body(*(given.get(dim, 0) for dim in range(len(shape))))

    tensor = te.compute([shape[dim] for dim in kept], element, name=name)
    return Reader(shape, tensor.dtype, tuple(order), lambda at: tensor[tuple(at[dim] for dim in kept)], tensor)


def reduce_axes(extents: Sequence[Size]) -> list[Expr]:
    return [te.reduce_axis((0, extent), name="r") if extent != 1 else 0 for extent in extents]


def reduced(reducer: Callable[..., Expr], term: Expr, axes: Sequence[Expr]) -> Expr:
    """`term` folded over those of `reduce_axes` that are more than a 0."""
    real = [axis for axis in axes if not isinstance(axis, int)]
    return reducer(term, axis=real) if real else term


def operand(size: Size) -> Expr:
    """For comparing with an index, which may be a Python number."""
    return size if is_fixed(size) else value_of(size)


def padded(x: Reader, before: Sequence[Size], shape: Sequence[Size], fill: Expr, order: Sequence[int]) -> Reader:
    """The tensor of `shape` in which `x` begins at `before`, with `fill` around it."""

    def element(*at: Expr) -> Expr:
        inside = []
        for index, start, extent, total in zip(at, before, x.shape, shape, strict=True):
            inside += [] if never_negative(-start) else [index >= operand(start)]
            inside += [] if never_negative(start + extent - total) else [index < operand(start + extent)]
        value = x[[index - start if start else index for index, start in zip(at, before, strict=True)]]
        return te.if_then_else(te.all(*inside), value, fill) if inside else value

    return compute(tuple(shape), order, element, "pad")


def affine(*terms: tuple[int, Expr]) -> Expr:
    """The sum of coefficient × index, written without the ones and zeros that would make equal tasks' keys differ."""
    offset = sum(factor * index for factor, index in terms if isinstance(index, int))
    parts = [
        index if factor == 1 else factor * index for factor, index in terms if factor and not isinstance(index, int)
    ]
    parts += [offset] * (offset != 0 or not parts)
    return sum(parts[1:], parts[0])
