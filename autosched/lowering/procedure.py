"""Writing the statements of one sweep: its variables, its loops, and the checks of its indices."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from autosched.lowering.guards import TRUE, guard
from autosched.lowering.loops import Body, Check, For, Let, Loop
from autosched.schedule.analysis import StageAnalysis
from autosched.te import ir
from autosched.te.dim import Size
from autosched.te.dtype import UINT64
from autosched.te.indices import checked_indices, data_indices


class Position(NamedTuple):
    """Of one term."""

    at: dict[ir.Axis, ir.Expr]
    counts: ir.Expr = TRUE


class Procedure:
    def __init__(self, analysis: StageAnalysis, sweep: ir.Sweep, unrolled: int) -> None:
        self.analysis, self.sweep, self._unrolled = analysis, sweep, unrolled
        self.buffers = analysis.definition.by_name
        self._numbers = itertools.count()

    def var(self, role: str, extent: Size) -> ir.Axis:
        """Whoever binds it vouches for its range. An index that is made of such variables then needs no guard."""
        return ir.Axis(f"{self.analysis.name}.{role}{next(self._numbers)}", extent)

    def result(self, place: ir.Expr) -> ir.Load:
        definition = self.analysis.definition
        axes = definition.stages[definition.positions[self.analysis.name]].axes
        indices = tuple(place if axis is self.sweep.place else axis for axis in axes)
        return ir.Load(self.analysis.name, indices, self.sweep.dtype)

    def for_terms(self, use: Callable[[list[Position]], Body], bounds: Sequence[ir.Expr] = ()) -> Body:
        """In order, several at a time while that many are left. `bounds` are those of the first axis, and not empty.

        A loop over what is left of a varying length would be mispredicted. So `use` gets that as one more group, which
        is filled up with repeats of the last term.
        """
        *outer, last = self.sweep.axes
        given = {self.sweep.axes[0]: bounds}
        ranges = {axis: given.get(axis) or (ir.index(0), ir.index(axis.extent)) for axis in self.sweep.axes}
        counters = {axis: self.var(axis.name, axis.extent) for axis in outer}

        def in_steps(step: int, start: ir.Expr, stop: ir.Expr) -> For:
            first, *others = group = [self.var(last.name, last.extent) for _ in range(step)]
            lets = (Let(var, ir.op("add", first, ir.index(n))) for n, var in enumerate(others, 1))
            return counted(first, start, stop, (*lets, *use([Position({**counters, last: x}) for x in group])), step)

        start, stop = ranges[last]
        rest = ir.op("sub", stop, ir.op("mod", ir.op("sub", stop, start), ir.index(self._unrolled)))
        body: Body = (in_steps(self._unrolled, start, rest if self._unrolled > 1 else stop),)
        if self._unrolled > 1 and bounds and not outer:
            places = {
                self.var(last.name, last.extent): ir.op("add", rest, ir.index(n)) for n in range(self._unrolled - 1)
            }
            lets = (Let(var, ir.op("min", at, ir.op("sub", stop, ir.index(1)))) for var, at in places.items())
            body += (*lets, *use([Position({last: x}, ir.op("lt", at, stop)) for x, at in places.items()]))
        elif self._unrolled > 1:
            body += (in_steps(1, rest, stop),)
        for axis in reversed(outer):
            body = (counted(counters[axis], ranges[axis][0], ranges[axis][1], body),)
        return body

    def checked(self, exprs: Sequence[ir.Expr], use: Callable[[Sequence[ir.Expr]], Body]) -> Body:
        """`use` gets the expressions in a form that is safe to evaluate. It may be skipped if an index is bad."""
        risks = (each for expr in exprs for each in data_indices(expr, self.buffers))
        if (risk := next((each for each in risks if each.used is TRUE), None)) is None:
            tests = (ir.op("not", test) for expr in exprs for test, _ in checked_indices(expr, self.buffers))
            return (*(Check(self.safe(test), ()) for test in tests), *use(list(map(self.safe, exprs))))
        load, dim = risk.load, risk.dim

        def at(var: ir.Axis) -> Body:
            inside = {load: ir.with_children(load, (*load.indices[:dim], var, *load.indices[dim + 1 :]))}
            return self.checked([ir.substitute(each, inside) for each in exprs], use)

        return self.checked([load.indices[dim]], lambda safe: self.in_range(safe[0], risk.extent, at))

    def in_range(self, index: ir.Expr, extent: Size, use: Callable[[ir.Axis], Body]) -> Body:
        """Without its sign, a negative index is too large, so that one comparison does."""
        var, test = self.var("index", extent), ir.op("lt", ir.cast(index, UINT64), ir.cast(ir.index(extent), UINT64))
        return (Check(test, (Let(var, index), *use(var))),)

    def safe(self, expr: ir.Expr) -> ir.Expr:
        return guard(expr, self.buffers)


def counted(var: ir.Axis, start: ir.Expr, stop: ir.Expr, body: Body, step: int = 1) -> For:
    return For(Loop(var, start, stop, step, may_be_empty=True), body)
