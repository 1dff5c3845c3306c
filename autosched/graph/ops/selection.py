"""Operators that pick elements by their values, so that the size of the result depends on the data."""

import functools
from collections.abc import Callable, Sequence

from autosched import te
from autosched.graph.ir import Edge, filled
from autosched.graph.ops.base import Map, sub
from autosched.graph.ops.control import Step, repeat, rows_of
from autosched.graph.ops.elementwise import (
    both,
    cast,
    either,
    equal,
    floor_divide,
    invert,
    less,
    maximum,
    minimum,
    modulo,
    where,
)
from autosched.graph.ops.movement import concat, gather, take
from autosched.graph.ops.ordering import argsort, scatter_reduce
from autosched.graph.ops.reductions import reduce, running
from autosched.graph.ops.sizes import iota, sizes
from autosched.graph.stages import Expr
from autosched.graph.trace import current, extent
from autosched.te import dim
from autosched.te.dim import Size, product
from autosched.te.dtype import INT64

_USUAL_CANDIDATES = 256
_STEPS_AT_ONCE = 128


def counted(number: Edge, guess: Size | None = None, reason: str = "a dimension is negative") -> Size:
    """The one element of a tensor, as an extent."""
    return extent(current().read(cast(number, INT64))[0], guess, reason)


def selected(mask: Edge, guess: Size | None = None) -> Edge:
    """The positions of the true elements, in row-major order."""

    def make() -> Edge:
        flat, size = mask.reshape([mask.size]), mask.size
        ones = cast(flat, INT64)
        count = counted(reduce("sum", ones, [0]), size if guess is None else guess)
        places = where(flat, running("sum", ones, 0, exclusive=True), size)
        return scatter_reduce("max", places, iota(size), 0, size + 1).slice(0, 0, count)

    return current().once(("selected", mask), make) if mask.size else filled(0, [0], INT64)


def coordinates(positions: Edge, shape: Sequence[Size]) -> list[Edge]:
    """Of positions in row-major order."""
    quotients = [
        positions if (n := product(shape[d + 1 :])) == 1 else floor_divide(positions, n) for d in range(len(shape))
    ]
    return [modulo(each, shape[d]) if d else each for d, each in enumerate(quotients)]


def unique_rows(x: Edge, ascending: bool) -> tuple[Edge, Edge, Edge]:
    """Where each distinct row of a matrix first is, which of those each row is, and how often each occurs.

    They are in lexicographic order, or else in that of their first occurrence.
    """
    (count, width), places = x.shape, iota(x.shape[0])
    if width == 1:
        order = argsort(x.reshape([count]), 0, count)
    else:  # a radix sort, from the last column to the first
        column = rows_of(x.transpose([1, 0]))

        def step(n: Size, states: list[Edge]) -> Step:
            return Step([take(states[0], argsort(take(column(width - 1 - n), states[0], 0), 0, count), 0)])

        [order], _ = repeat(width, [places], step)
    differs = invert(equal(take(x, order, 0), take(x, take(order, maximum(sub(places, 1), 0), 0), 0)))
    is_first = either(equal(places, 0), less(0, reduce("sum", cast(differs, INT64), [1]).reshape([count])))
    starts = selected(is_first)
    groups = sub(running("sum", cast(is_first, INT64), 0), 1)
    firsts, inverse = take(order, starts, 0), scatter_reduce("max", order, groups, 0, count)
    counts = sub(concat([starts, sizes([count])], 0).slice(0, 1, starts.size), starts)
    if ascending:
        return firsts, inverse, counts
    by_place = argsort(firsts, 0, firsts.size)
    return take(firsts, by_place, 0), take(argsort(by_place, 0, firsts.size), inverse, 0), take(counts, by_place, 0)


def _overlaps(limit: Expr, *sides: Expr) -> Expr:
    """Of two boxes, each as its two lowest coordinates, its two highest, and its area."""
    a, b = sides[:5], sides[5:]
    height, width = (te.min(a[n + 2], b[n + 2]) - te.max(a[n], b[n]) for n in (0, 1))
    shared = height * width
    return te.all(height > 0, width > 0, shared / (a[4] + b[4] - shared) > limit)


_overlap = Map("overlap", _overlaps)
_area = Map("area", lambda top, left, bottom, right: (bottom - top) * (right - left))


def _until_none_waits(most: Size, waiting: Edge, step: Callable[[Size, list[Edge]], Step]) -> Edge:
    """The stacked rows of `step`. Exporters allow any number of boxes, so now and then it looks whether any is left."""
    if dim.interval(most)[1] <= _STEPS_AT_ONCE:
        return repeat(most, [waiting], step)[1][0]

    def several(_: Size, states: list[Edge]) -> Step:
        states, rows = repeat(dim.minimum(most, _STEPS_AT_ONCE), states, step)
        return Step(states, rows, less(reduce("min", states[0], [0, 1]).reshape(()), waiting.shape[1]))

    _, [rows] = repeat(dim.ceil_div(most, _STEPS_AT_ONCE), [waiting], several)
    count = product(rows.shape[:2])
    return rows.reshape([count, waiting.shape[0]]).slice(0, 0, dim.minimum(count, most))


def unsuppressed(corners: Sequence[Edge], scores: Edge, most: Size, overlap: Edge, least: Edge | None) -> Edge:
    """Non-maximum suppression: rows of batch, class and box. `corners` are four of [batch, box], the lowest first.

    Only classes with a score above `least` take part, each with its best boxes. A step keeps one box of each class.
    """
    batches, classes, boxes = scores.shape
    scores, rows, width = scores.reshape([batches * classes, boxes]), iota(batches * classes), boxes
    if least:
        passing = reduce("sum", cast(less(least, scores), INT64), [1]).reshape(rows.shape)
        width = counted(maximum(reduce("max", passing, [0]), 0), dim.minimum(boxes, _USUAL_CANDIDATES))
        scores = take(scores, rows := selected(less(0, passing)), 0)
    if 0 in (shape := [rows.size, width]):
        return filled(0, [0, 3], INT64)
    order, batch = argsort(scores, 1, width, descending=True), floor_divide(rows, classes).reshape([rows.size, 1])
    sides = [gather(each, [None, None], [batch, order], shape) for each in corners]
    sides.append(_area(*sides))
    waiting = iota(width).broadcast(shape)  # Its own place, or `width` once it is kept or suppressed.
    if least:
        waiting = where(less(least, gather(scores, [0, None], [order], shape)), waiting, width)

    def step(_: Size, states: list[Edge]) -> Step:
        best = reduce("min", states[0], [1])
        box = [gather(each, [0, None], [minimum(best, width - 1)], best.shape) for each in sides]
        stays = both(less(best, states[0]), invert(_overlap(overlap, *box, *sides)))
        return Step([where(stays, states[0], width)], [best.reshape(rows.shape)])

    kept = _until_none_waits(extent(dim.maximum(dim.minimum(most, width), 0), width), waiting, step)
    row, turn = coordinates(selected(less(kept, width).transpose([1, 0])), kept.shape[::-1])
    look_up = functools.partial(gather, along=[None, None], shape=row.shape)
    box = look_up(order, indices=[row, look_up(kept, indices=[turn, row])])
    columns = *coordinates(take(rows, row, 0), [batches, classes]), box
    return concat([each.reshape([row.size, 1]) for each in columns], 1)
