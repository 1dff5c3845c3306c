"""Reshapes, transposes, slices and broadcasts as one thing: a map from coordinates to positions.

Every such operation is `View.compose`, so that chains of them cancel, and so is the choice of a memory layout.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from autosched.te.dim import (
    Size,
    exact_quotient,
    hint,
    is_fixed,
    is_negative,
    long_division,
    magnitude,
    never_negative,
    product,
)

Shape = tuple[Size, ...]
Order = tuple[int, ...]
"""Dimensions from the outermost in memory to the innermost."""


class Digit(NamedTuple):
    extent: Size
    stride: Size


def _coalesced(digits: Iterable[Digit]) -> tuple[Digit, ...]:
    result: list[Digit] = []
    for extent, stride in digits:
        if result and extent != 1 and result[-1].stride == extent * stride:
            result[-1] = Digit(result[-1].extent * extent, stride)
        elif extent != 1:
            result.append(Digit(extent, stride))
    return tuple(result)


@dataclass(frozen=True, slots=True)
class View:
    """Each coordinate is a number in mixed radix, and each of its digits has a stride.

    [12, 128, 64], transposed to [128, 12, 64] and reshaped to [128, 768], is ((128: 64), (12: 8192, 64: 1)).
    """

    dims: tuple[tuple[Digit, ...], ...]
    offset: Size = 0

    @staticmethod
    def strided(shape: Sequence[Size], strides: Sequence[Size], offset: Size = 0) -> View:
        digits = (Digit(*(int(n) if is_fixed(n) else n for n in pair)) for pair in zip(shape, strides, strict=True))
        return View(tuple(_coalesced([digit]) for digit in digits), offset)

    @staticmethod
    def dense(shape: Sequence[Size], order: Sequence[int] | None = None) -> View:
        strides: list[Size] = [0] * len(shape)
        size: Size = 1
        for dim in reversed(range(len(shape)) if order is None else order):
            strides[dim], size = size, size * shape[dim]
        return View.strided(shape, strides)

    @property
    def shape(self) -> Shape:
        return tuple(product(digit.extent for digit in dim) for dim in self.dims)

    @property
    def digits(self) -> tuple[Digit, ...]:
        return tuple(digit for dim in self.dims for digit in dim)

    @property
    def is_plain(self) -> bool:
        """Whether one stride a dimension describes it, so that no index needs a division."""
        return all(len(dim) <= 1 for dim in self.dims)

    @property
    def strides(self) -> tuple[Size, ...]:
        """Of each dimension's fastest digit; 0 where the position does not depend on the dimension."""
        return tuple(dim[-1].stride if dim else 0 for dim in self.dims)

    @property
    def order(self) -> Order:
        return order_of(self.strides)

    def spread(self) -> View:
        """The plain view that has a dimension for each digit."""
        return View(tuple((digit,) for digit in self.digits), self.offset)

    def transposed(self, permutation: Sequence[int]) -> View:
        return View(tuple(self.dims[dim] for dim in permutation), self.offset)

    def compose(self, outer: View) -> View | None:
        """The view that `outer` gives of this one's elements, numbered in row-major order, if strides can say it."""
        radices = _coalesced(self.digits)[::-1] or (Digit(1, 0),)
        weights = [product(radix.extent for radix in radices[:place]) for place in range(len(radices))]
        first: list[Size] = []
        rest = outer.offset
        for weight in reversed(weights):
            digit, rest = long_division(rest, weight)
            first.insert(0, digit)
        lowest, highest = list(first), list(first)

        def translate(extent: Size, stride: Size) -> list[Digit] | None:
            if stride == 0:
                return [Digit(extent, 0)]
            pieces: list[Digit] = []
            while extent not in (0, 1):
                steps = [(n, step) for n, weight in enumerate(weights) if (step := exact_quotient(stride, weight))]
                place, step = steps[-1]
                room, count = radices[place].extent, extent
                if radices[place + 1 :] and abs(hint(step)) * (hint(extent) - 1) >= hint(room):
                    count = exact_quotient(room, magnitude(step)) or 1
                if count == 1 or (left := exact_quotient(extent, count)) is None:
                    return None
                (lowest if is_negative(step) else highest)[place] += step * (count - 1)
                pieces.insert(0, Digit(count, step * radices[place].stride))
                extent, stride = left, stride * count
            return pieces

        dims = []
        for dim in outer.dims:
            pieces = [translate(*digit) for digit in dim]
            if None in pieces:
                return None
            dims.append(_coalesced(digit for piece in pieces for digit in piece or ()))
        limits = zip(lowest, highest, radices[:-1])
        if not all(never_negative(low) and never_negative(radix.extent - 1 - high) for low, high, radix in limits):
            return None  # a digit would carry into the next
        return View(tuple(dims), self.offset + sum(n * radix.stride for n, radix in zip(first, radices, strict=True)))

    def inverse(self, shape: Shape) -> View | None:
        """The way back to a row-major `shape`, if this view shows each of its elements exactly once."""
        if 0 in shape:
            return None
        spread = self.spread()
        back = View.dense(spread.shape).transposed(spread.order)
        whole = spread.transposed(spread.order) == View.dense(back.shape) and product(back.shape) == product(shape)
        return back.compose(View.dense(shape)) if whole else None

    def axes(self, shape: Shape) -> tuple[int | None, ...] | None:
        """If this only permutes and broadcasts a row-major `shape`: the dimension that each of those became."""
        moving = {dim: n for n, dim in enumerate(self.dims) if any(digit.stride for digit in dim)}
        source = View.dense(shape).dims
        count = sum(any(digit.stride for digit in dim) for dim in self.dims)
        if self.offset or count != len(moving) or moving.keys() != {dim for dim in source if dim}:
            return None
        return tuple(moving.get(dim) for dim in source)


def order_of(strides: Sequence[Size]) -> Order:
    """By falling stride. A dimension without a stride keeps its place."""
    moving = iter(
        sorted((dim for dim, stride in enumerate(strides) if stride), key=lambda dim: -abs(hint(strides[dim])))
    )
    return tuple(next(moving) if stride else dim for dim, stride in enumerate(strides))
