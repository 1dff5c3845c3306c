"""Build each stage's loops around its register tile, and put attached stages inside their parent's loops.

t[i] = x[i] * 2              for y.i.0 in range(0, 25, 5):
y[i] = t[i] + 1        →       t.i.origin = y.i.0
                               for ...: t[i] = x[i] * 2
                               for ...: y[i] = t[i] + 1

Loops count register tiles. The tiles' expressions are still in their stage's axes.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from autosched.errors import ScheduleError
from autosched.lowering.guards import conjunction
from autosched.lowering.loops import Accumulate, For, Let, Loop, Phase, RegisterTile, Span, Statement
from autosched.lowering.program import LoopProgram
from autosched.schedule.bounds import origin_of
from autosched.schedule.nest import REGISTER, Nest
from autosched.te import ir
from autosched.te.affine import linear

_MOST_CHUNKS = (1 << 31) - 1  # the dispatcher counts them in half a word


@dataclass(frozen=True)
class _Context:
    """A point inside some of a nest's loops."""

    nest: Nest
    origins: Mapping[ir.Axis, ir.Expr]
    """Where the stage's region starts."""
    ranges: Mapping[ir.Axis, tuple[ir.Axis, ir.Expr]]
    """The register tiles that are left to cover along each axis."""
    loops: tuple[Loop, ...] = ()


def build_loop_nests(nests: Sequence[Nest]) -> LoopProgram:
    """`nests` has producers first. Each that is not attached becomes a phase."""
    attached = {nest.analysis.name for nest in nests if nest.parent is not None}
    phases = []
    for nest in (nest for nest in nests if nest.parent is None):
        chunk = ir.Axis("chunk", math.prod(map(int, nest.trips[0, : nest.parallel[0]])))
        if chunk.extent > _MOST_CHUNKS:
            raise ScheduleError(f"The stage {nest.analysis.name!r} has too many parallel tiles.")
        body = _loops(nests, _start(nest, {}), 0, chunk)
        phases.append(Phase(chunk, body, frozenset({nest.analysis.name, *attached})))
    return LoopProgram(tuple(phases))


def _start(nest: Nest, origins: Mapping[ir.Axis, ir.Expr]) -> _Context:
    axes, counts = nest.analysis.axes, -(-nest.extent[0] // nest.tiles[0, REGISTER])
    ranges = {axis: (ir.Axis("first", 1), ir.index(count)) for axis, count in zip(axes, counts, strict=True)}
    return _Context(nest, {axis: origins.get(axis, ir.index(0)) for axis in axes}, ranges)


def _loops(nests: Sequence[Nest], context: _Context, depth: int, chunk: ir.Axis | None) -> tuple[Statement, ...]:
    """Everything inside the first `depth` loops. A parallel loop's variable is computed from the chunk's number."""
    nest, attached = context.nest, _attached(nests, context, depth)
    if depth == nest.outer_loops:
        return (*attached, _register_tile(context))
    trips, n = int(nest.trips[0, depth]), nest.order[0, depth]
    if trips == 1:
        return (*attached, *_loops(nests, context, depth + 1, chunk))
    axis, size = nest.analysis.axes[n], int(nest.steps_by[depth])
    register = int(nest.tiles[0, REGISTER, n])
    step = int(nest.tiles[0, size, n]) // register
    count = -(-int(nest.extent[0, n]) // register)
    start, stop = context.ranges[axis]
    loop = Loop(ir.Axis(f"{nest.analysis.name}.{axis.name}.{size}", count), linear(start).expr(), stop, step, trips)
    end: ir.Expr = ir.op("add", loop.var, ir.index(step))
    if any(int(total) // register % step for total in (count * register, *nest.tiles[0, :size, n])):
        end = ir.op("min", end, stop)
    inside = replace(context, ranges={**context.ranges, axis: (loop.var, end)}, loops=(*context.loops, loop))
    body = _loops(nests, inside, depth + 1, chunk)
    if chunk is None or depth >= nest.parallel[0]:
        return (*attached, For(loop, body))
    later = math.prod(map(int, nest.trips[0, depth + 1 : nest.parallel[0]]))
    position = ir.op("mod", ir.op("floordiv", chunk, ir.index(later)), ir.index(trips))
    return (*attached, Let(loop.var, (linear(position) * step).expr()), *body)


def _attached(nests: Sequence[Nest], context: _Context, depth: int) -> list[Statement]:
    """The stages attached here: their origins, consumers first, and then their loops, producers first."""
    parent = context.nest
    attached = [nest for nest in nests if nest.parent is parent and nest.depth[0] == depth]
    if not attached:
        return []
    symbols: dict[ir.Axis, ir.Expr] = {}
    for n, (axis, bounds) in enumerate(parent.region(attached[0].depth).items()):
        start = (linear(context.ranges[axis][0]) * int(parent.tiles[0, REGISTER, n])).expr()
        if bounds.inside:
            start = ir.op("min", start, ir.index(parent.extent[0, n] - bounds.size[0]))
        symbols[origin_of(parent.analysis.name, axis)] = ir.op("add", context.origins[axis], start)
    lets: list[Statement] = []
    loops: list[Statement] = []
    for nest in reversed(attached):
        origins = {}
        for axis, bounds in zip(nest.analysis.stage.axes, nest.bounds, strict=False):
            symbol, align = origin_of(nest.analysis.name, axis), int(bounds.align[0])
            symbols[symbol], last = ir.index(0), int(axis.extent - bounds.size[0])
            if align and last >= align:  # counted in multiples of its alignment, which then shows in every index
                wanted = ir.substitute(bounds.origin.expr(), symbols)
                origin = ir.op("max", ir.op("min", wanted, ir.index(last)), ir.index(0))
                var = ir.Axis(f"{symbol.name}.origin", last // align + 1)
                lets.append(Let(var, origin if align == 1 else ir.op("floordiv", origin, ir.index(align))))
                symbols[symbol] = (linear(var) * align).expr()
            origins[axis] = symbols[symbol]
        loops[:0] = _loops(nests, _start(nest, origins), 0, None)
    return lets + loops


def _register_tile(context: _Context) -> RegisterTile:
    nest, analysis, ranges = context.nest, context.nest.analysis, context.ranges
    loops = {}
    for n, trips in zip(nest.order[0, nest.outer_loops :], nest.trips[0, nest.outer_loops :], strict=True):
        if trips > 1:
            axis = analysis.axes[n]
            var = ir.Axis(f"{analysis.name}.{axis.name}.2", -(-axis.extent // int(nest.tiles[0, REGISTER, n])))
            loops[axis] = Loop(var, linear(ranges[axis][0]).expr(), ranges[axis][1], 1, int(trips))
    spans = []
    for n, axis in enumerate(analysis.axes):
        counter = loops[axis].var if axis in loops else ranges[axis][0]
        element = ir.Axis(f"{analysis.name}.{axis.name}.3", int(nest.tiles[0, REGISTER, n]))
        spans.append(Span(axis, context.origins[axis], counter, element, int(nest.extent[0, n])))
    accumulate = None
    if (reduce := analysis.reduction) is not None:
        accumulate = Accumulate(reduce, tuple(spans[analysis.spatial :]), tuple(loops.values()))
        if blocks := [loop for loop in context.loops if any(loop.var is ranges[axis][0] for axis in reduce.axes)]:
            first = [ir.op("le", loop.var, loop.start) for loop in blocks]
            last = [ir.op("le", loop.stop, ir.op("add", loop.var, ir.index(loop.step))) for loop in blocks]
            accumulate = replace(accumulate, first=conjunction(first), last=conjunction(last))
    target, spatial = analysis.write.loads[0], tuple(spans[: analysis.spatial])
    vector = None if nest.vector is None else spans[nest.vector].element
    return RegisterTile(nest, (*context.loops, *loops.values()), target, analysis.epilogue, spatial, vector, accumulate)
