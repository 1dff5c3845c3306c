"""Axes that only a run may know. Choosing by them is arithmetic on sizes, which for known ones is plain indexing."""

from collections.abc import Sequence

from autosched.frontend.onnx.registry import normalized
from autosched.graph.conditions import distance, require
from autosched.graph.trace import bound
from autosched.te.dim import Size, is_fixed, is_positive


def equals(a: Size, b: Size) -> Size:
    return 1 - is_positive(distance(a, b))


def chosen(flag: Size, a: Size, b: Size) -> Size:
    """`a` where the flag is 1, and `b` where it is 0."""
    return b + (a - b) * flag


def flags_of(axes: Sequence[Size], rank: int) -> list[Size]:
    """1 for each dimension that is among the axes, and 0 for the others."""
    if is_fixed(*axes):
        named = {normalized(int(axis), rank) for axis in axes}
        return [int(dim in named) for dim in range(rank)]
    for axis in axes:
        require(rank - 1 - axis, "an axis is out of range")
        require(rank + axis, "an axis is out of range")
    flags = [sum(equals(axis % rank, dim) for axis in axes) for dim in range(rank)]
    for flag in flags:
        require(1 - flag, "it names an axis twice")
    return flags


def by_dimension(axes: Sequence[Size], values: Sequence[Size], rank: int, default: Size = 0) -> list[Size]:
    """For each dimension, the value that stands where the axes name it."""
    flags_of(axes, rank)
    pairs = list(zip(axes, values, strict=True))
    return [default + sum((x - default) * equals(axis % rank, dim) for axis, x in pairs) for dim in range(rank)]


def without(shape: Sequence[Size], flags: Sequence[Size], count: int) -> list[Size]:
    """The shape without the `count` dimensions that are flagged."""

    def kept(n: int) -> Size:
        return sum(shape[d] * (1 - flags[d]) * equals(sum(flags[:d]), d - n) for d in range(n, n + count + 1))

    if is_fixed(*flags):
        return [size for size, flag in zip(shape, flags) if not flag]
    return [bound(kept(n), shape[n]) for n in range(len(shape) - count)]


def with_ones(shape: Sequence[Size], flags: Sequence[Size]) -> list[Size]:
    """The shape with a 1 put in wherever the result's dimension is flagged."""

    def moved(n: int) -> Size:
        return sum(size * equals(sum(flags[:n]), n - dim) for dim, size in enumerate(shape[: n + 1]))

    guesses = [*shape, *[1] * len(flags)]
    return [bound(chosen(flag, 1, moved(n)), guesses[n]) for n, flag in enumerate(flags)]
