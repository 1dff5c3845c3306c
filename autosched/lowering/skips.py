"""Leave out the terms and the tiles that lie beyond the reach of all a register tile's rows."""

import itertools
import math
from dataclasses import replace
from functools import partial, reduce

from autosched.lowering.loops import RegisterTile, Span
from autosched.schedule.analysis import marks_in
from autosched.te import ir
from autosched.te.affine import Linear, linear

_MOST_ROWS = 64  # whose reaches a tile looks up


def skip_masked(tile: RegisterTile) -> RegisterTile:
    """for r in range(n): acc += needed(r, reach[i], t)   →   for r in range(min(n, max(reach[i] for i))): acc += t"""
    marks = [mark for expr in tile.expressions for mark in marks_in(expr)]
    if not marks:
        return tile
    plain, part = _with_marks(tile, None), tile.accumulate
    mark = part.reduce.sources[0] if part else marks[0]
    span = tile.span_of.get(mark.children[0]) if mark in marks else None  # type: ignore[call-overload]
    if not span or (furthest := _furthest(tile, mark.children[1])) is None:
        return plain
    is_beyond = ir.op("le", furthest, _first(span).expr())
    if not (part := plain.accumulate):
        is_free = not any(access.guarded for access in tile.nest.analysis.reads)  # or borders have the second copy
        return replace(plain, interior=(is_beyond, _with_marks(tile, mark))) if is_free else plain
    loops = list(part.loops)
    for n, loop in enumerate(loops):
        if loop.var is span.counter:
            count = ir.op("floordiv", ir.op("add", furthest, ir.index(span.width - 1)), ir.index(span.width))
            loops[n] = replace(loop, stop=ir.op("min", loop.stop, count), may_be_empty=True)
        elif span in tile.spans and n == 0:
            loops[n] = replace(loop, stop=ir.op("select", is_beyond, loop.start, loop.stop), may_be_empty=True)
    return replace(plain, accumulate=replace(part, loops=tuple(loops)))


def _with_marks(tile: RegisterTile, zero: ir.Expr | None) -> RegisterTile:
    """Each is replaced by its value, but for one that may be 0."""

    def rule(node: ir.Expr) -> ir.Expr:
        if isinstance(node, ir.Op) and node.kind == ir.NEEDED:
            return ir.const(0, node.dtype) if node is zero else node.args[-1]
        return node

    return tile.map(lambda expr: ir.rewrite(expr, rule))


def _first(span: Span) -> Linear:
    return span.position - linear(span.element)


def _furthest(tile: RegisterTile, reach: ir.Expr) -> ir.Expr | None:
    """The largest among the tile's rows."""
    spans = [span for span in tile.spans if span.axis in reach.free]
    if len(spans) < len(reach.free) or math.prod(span.size for span in spans) > _MOST_ROWS:
        return None
    rows = [
        [ir.op("min", (_first(span) + Linear((), n)).expr(), ir.index(span.axis.extent - 1)) for n in range(span.size)]
        for span in spans
    ]
    each = (ir.substitute(reach, {x.axis: at for x, at in zip(spans, row)}) for row in itertools.product(*rows))
    return ir.cast(reduce(partial(ir.op, "max"), each), ir.INDEX)
