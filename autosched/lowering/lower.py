"""From a state to its loop program."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from autosched.errors import ScheduleError
from autosched.lowering.layout import Layout
from autosched.lowering.loops import For, Let, Loop, LoopProgram, Phase, Statement
from autosched.lowering.register_tile import LoopContext, register_tile
from autosched.schedule.bounds import origin_of
from autosched.schedule.nest import REGISTER, Nest, resolve
from autosched.schedule.state import State
from autosched.te import ir
from autosched.te.affine import linear
from autosched.te.indices import checked_indices

_MOST_CHUNKS = (1 << 31) - 1  # the dispatcher counts them in half a word


def lower_state(state: State) -> LoopProgram:
    nests = list(reversed(resolve(state).values()))
    layout = Layout(state.definition)
    for nest in nests:
        layout.allocate(nest)
    lowering = _Lowering(nests, layout, {})
    phases = tuple(lowering.phase(nest) for nest in nests if nest.parent is None)
    checks = any(checked_indices(nest.analysis.stage.body, state.definition.by_name) for nest in nests)
    packings = tuple(layout.packings)
    return LoopProgram(layout.storage(), phases, packings, layout.workspace.size, layout.scratch.size, checks)


@dataclass
class _Lowering:
    nests: list[Nest]
    layout: Layout
    origins: dict[str, tuple[ir.Expr, ...]]
    """Where the region of each attached stage starts."""

    def phase(self, nest: Nest) -> Phase:
        fused = [int(trips) for trips in nest.trips[0, : nest.parallel[0]]]
        if math.prod(fused) > _MOST_CHUNKS:
            raise ScheduleError(f"The stage {nest.analysis.name!r} has too many parallel tiles.")
        chunk = ir.Axis("chunk", math.prod(fused))
        writes = {nest.analysis.name, *(each.analysis.name for each in self.nests if each.parent is not None)}
        return Phase(chunk, self._loops(self._start(nest), 0, chunk), frozenset(writes))

    def _start(self, nest: Nest) -> LoopContext:
        axes = nest.analysis.axes
        origins = self.origins.get(nest.analysis.name, ())
        origins += (ir.index(0),) * (len(axes) - len(origins))
        counts = -(-nest.extent[0] // nest.tiles[0, REGISTER])
        ranges = [(ir.Axis("first", 1), ir.index(count)) for count in counts]
        return LoopContext(nest, dict(zip(axes, origins, strict=True)), dict(zip(axes, ranges, strict=True)), ())

    def _loops(self, place: LoopContext, depth: int, chunk: ir.Axis | None = None) -> tuple[Statement, ...]:
        """Everything inside the first `depth` loops. Loops count register tiles, from the region's origin."""
        nest = place.nest
        attached = self._attached(place, depth)
        if depth == nest.outer_loops:
            return (*attached, register_tile(place, self.origins, self.layout))
        trips, n = int(nest.trips[0, depth]), nest.order[0, depth]
        if trips == 1:
            return (*attached, *self._loops(place, depth + 1, chunk))
        axis, size = nest.analysis.axes[n], int(nest.steps_by[depth])
        register = int(nest.tiles[0, REGISTER, n])
        step = int(nest.tiles[0, size, n]) // register
        count = -(-int(nest.extent[0, n]) // register)
        start, stop = place.ranges[axis]
        loop = Loop(ir.Axis(f"{nest.analysis.name}.{axis.name}.{size}", count), linear(start).expr(), stop, step)
        end: ir.Expr = ir.op("add", loop.var, ir.index(step))
        if any(int(total) // register % step for total in (count * register, *nest.tiles[0, :size, n])):
            end = ir.op("min", end, stop)
        inside = replace(place, ranges={**place.ranges, axis: (loop.var, end)}, loops=(*place.loops, (loop, trips)))
        body = self._loops(inside, depth + 1, chunk)
        if chunk is None or depth >= nest.parallel[0]:
            return (*attached, For(loop, body))
        later = math.prod(int(each) for each in nest.trips[0, depth + 1 : nest.parallel[0]])
        position = ir.op("mod", ir.op("floordiv", chunk, ir.index(later)), ir.index(trips))
        return (*attached, Let(loop.var, (linear(position) * step).expr()), *body)

    def _attached(self, place: LoopContext, depth: int) -> list[Statement]:
        """The stages attached here: their origins, consumers first, and then their loops, producers first."""
        parent = place.nest
        attached = [nest for nest in self.nests if nest.parent is parent and nest.depth[0] == depth]
        if not attached:
            return []
        symbols: dict[ir.Axis, ir.Expr] = {}
        for n, (axis, bounds) in enumerate(parent.region(attached[0].depth).items()):
            start = (linear(place.ranges[axis][0]) * int(parent.tiles[0, REGISTER, n])).expr()
            if bounds.inside:
                start = ir.op("min", start, ir.index(parent.extent[0, n] - bounds.size[0]))
            symbols[origin_of(parent.analysis.name, axis)] = ir.op("add", place.origins[axis], start)
        statements: list[Statement] = []
        for child in reversed(attached):
            origins: list[ir.Expr] = []
            for axis, bounds in zip(child.analysis.stage.axes, child.bounds, strict=False):
                symbol, align, last = (
                    origin_of(child.analysis.name, axis),
                    int(bounds.align[0]),
                    axis.extent - bounds.size[0],
                )
                symbols[symbol] = ir.index(0)
                if align and last >= align:  # counted in units of its alignment, which then shows in every index
                    wanted = ir.substitute(bounds.origin.expr(), symbols)
                    origin = ir.op("max", ir.op("min", wanted, ir.index(last)), ir.index(0))
                    var = ir.Axis(f"{symbol.name}.origin", int(last) // align + 1)
                    statements.append(Let(var, origin if align == 1 else ir.op("floordiv", origin, ir.index(align))))
                    symbols[symbol] = (linear(var) * align).expr()
                origins.append(symbols[symbol])
            self.origins[child.analysis.name] = tuple(origins)
        return statements + [statement for child in attached for statement in self._loops(self._start(child), 0)]
