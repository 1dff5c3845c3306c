"""Operators that go back from windows to the places in the image that they cover."""

import functools
from collections.abc import Sequence

from autosched.graph.ir import Edge
from autosched.graph.ops.base import add, mul, sub
from autosched.graph.ops.elementwise import both, either, equal, floor_divide, isnan, maximum, minimum, modulo, where
from autosched.graph.ops.movement import gather
from autosched.graph.ops.reductions import reduce
from autosched.graph.ops.sizes import iota
from autosched.graph.ops.window import Window
from autosched.te.dim import Size, product


def _grid(rows: Edge, columns: Edge, dim: int, rank: int) -> Edge:
    """Their sums. Of twice `rank` dimensions, the rows run along `dim` and the columns along `rank + dim`."""
    ones = [1] * (rank - 1 - dim)
    return add(rows.reshape([rows.size, *[1] * rank, *ones]), columns.reshape([columns.size, *ones]))


def places_of(largest: Edge, x: Edge, windows: Sequence[Window], by_columns: bool) -> Edge:
    """Where in the whole of `x` each window first has its largest value. `by_columns` counts an image transposed."""
    (batch, channels, *image), rank = x.shape, len(windows)
    places, inside = [], []
    for dim, (each, count) in enumerate(zip(windows, largest.shape[2:], strict=True)):
        place = _grid(iota(count, -each.before, each.stride), iota(each.size, 0, each.dilation), dim, rank)
        places.append(minimum(maximum(place, 0), image[dim] - 1))
        inside.append(equal(place, places[-1]))
    taps = gather(x, [0, 1, *[None] * rank], places, [*largest.shape, *(each.size for each in windows)])
    found = either(equal(taps, largest.reshape([*largest.shape, *[1] * rank])), isnan(taps))
    flat = functools.reduce(add, (mul(place, product(image[dim + 1 :])) for dim, place in enumerate(places)))
    candidates = where(functools.reduce(both, inside, found), flat, product(image) - 1)
    first = reduce("min", candidates, range(x.rank, taps.rank)).reshape(largest.shape)
    if by_columns:
        parts = (modulo(floor_divide(first, product(image[dim + 1 :])), image[dim]) for dim in range(rank))
        first = functools.reduce(add, (mul(part, product(image[:dim])) for dim, part in enumerate(parts)))
    return add(first, mul(iota(batch * channels), product(image)).reshape([batch, channels, *[1] * rank]))


def overlap_add(patches: Edge, windows: Sequence[Window], image: Sequence[Size]) -> Edge:
    """From [batch, channel, *taps, *windows], the image in which each pixel is the sum of the taps that lie on it."""
    rank, which, hits = len(windows), [], []
    for dim, (each, count) in enumerate(zip(windows, patches.shape[-rank:], strict=True)):
        start = _grid(iota(image[dim], each.before), iota(each.size, 0, -each.dilation), dim, rank)
        which.append(minimum(maximum(floor_divide(start, each.stride), 0), count - 1))
        hits.append(equal(sub(start, mul(which[-1], each.stride)), 0))
    shape, taps = [*patches.shape[:2], *image], range(2 + rank, 2 + 2 * rank)
    terms = gather(patches, [0, 1, *taps, *[None] * rank], which, [*shape, *patches.shape[2:-rank]])
    return reduce("sum", where(functools.reduce(both, hits), terms, 0), taps).reshape(shape)
