"""One copy of a register tile's code for each combination of whole tiles and last, short ones."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from autosched.backends.cpu.emitter.control import when
from autosched.backends.cpu.emitter.indexing import Index
from autosched.backends.cpu.emitter.reductions import Evaluator
from autosched.backends.cpu.emitter.unroll import Piece
from autosched.backends.cpu.tails import ladder
from autosched.backends.llvm.ir import const
from autosched.lowering.loops import RegisterTile, Span
from autosched.lowering.open_axes import alignment
from autosched.te import ir
from autosched.te.affine import linear
from autosched.te.dim import hint

Emit = Callable[[RegisterTile, Piece], None]


def for_each_piece(values: Evaluator, tile: RegisterTile, piece: Piece, emit: Emit) -> None:
    """`piece` has the axes that are decided so far."""
    if len(piece.sizes) == len(tile.spans):
        return emit(tile, piece)
    span = tile.spans[len(piece.sizes)]
    along = _open_axis if span.axis.is_open else _fixed_axis
    along(values, tile, span, piece, lambda tile, piece: for_each_piece(values, tile, piece, emit))


def _fixed_axis(values: Evaluator, tile: RegisterTile, span: Span, piece: Piece, emit: Emit) -> None:
    whole = hint(span.capacity) // span.width
    if not (span.tail and whole):
        return emit(tile, piece.along(span.element, span.size))
    counter = values.bindings[span.counter]

    def full() -> None:
        value = values.ranges.value(counter)
        values.bindings[span.counter] = values.ranges.assume(value, 0, whole - 1) if whole > 1 else Index()
        emit(tile, piece.along(span.element, span.width))

    def short() -> None:
        values.bindings[span.counter] = Index(whole)
        emit(tile, piece.along(span.element, span.tail))

    when(values, ir.op("lt", span.counter, ir.index(whole)), full, short)
    values.bindings[span.counter] = counter


def _open_axis(values: Evaluator, tile: RegisterTile, span: Span, piece: Piece, emit: Emit) -> None:
    left = linear(span.length) - linear(span.counter) * span.width

    def short() -> None:
        if span.width > 1 and alignment(left) % span.width:
            tail = partial(_open_tail, values, replace(tile, interior=None), span, piece, emit)
            when(values, ir.op("lt", ir.index(0), left.expr()), tail, lambda: None)

    full = partial(emit, tile, piece.along(span.element, span.width))
    looped = any(loop.var is span.counter for loop in tile.tiling) and span.counter.extent != 1
    if looped and alignment(left) % span.width == 0:
        return full()
    when(values, ir.op("le", ir.index(span.width), left.expr()), full, short)


def _open_tail(values: Evaluator, tile: RegisterTile, span: Span, piece: Piece, emit: Emit) -> None:
    """A ladder of counts of rows, or of vectors whose last is masked. Where tables fold, each point is tested."""
    fn, ranges, analysis, axis = values.fn, values.ranges, tile.nest.analysis, span.element
    form = linear(span.length) - linear(span.counter) * span.width
    left = fn.emit(f"freeze {values.value(form.expr())}", ir.INDEX)
    if axis is not tile.vector and not tile.accumulate and analysis.granules[analysis.axes.index(span.axis)] > 1:
        return emit(tile, piece.along(axis, span.width, limit=ranges.assume(left, 1, span.width - 1)))
    unit = tile.nest.lanes if axis is tile.vector else 1
    masked = unit > 1 and alignment(form) % unit > 0
    most = span.width // unit - (not masked)
    count = fn.binary("udiv", fn.binary("add", left, const(unit - 1)), const(unit))
    sizes = ladder(most)

    def rung(size: int) -> None:
        start, limit = None, left
        if len(sizes) < most and size < sizes[0]:
            start = ranges.assume(fn.binary("and", count, const(-2 * size)), 0, most - size)
            start = Index().plus(start, unit)
            limit = fn.binary("sub", left, ranges.value(start))
        known = ranges.assume(limit, (size - 1) * unit + 1, span.width - 1) if masked else None
        emit(tile, piece.along(axis, size * unit, start, known))

    for size in sizes:
        digits = fn.binary("and", count, const(size)) if len(sizes) < most else count
        fn.branch(fn.binary("icmp eq", digits, const(size)), partial(rung, size))
