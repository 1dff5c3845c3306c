"""A register tile's sweeps, side by side. They share their branches and indices, and each has its own variables."""

from functools import partial

from autosched.backends.cpu.emitter.control import largest, run_loop, when
from autosched.backends.cpu.emitter.indexing import Index
from autosched.backends.cpu.emitter.unroll import UnrolledTile
from autosched.backends.llvm.ir import Value, const
from autosched.lowering.loops import Body, Check, For, Let, Put, Statement, When, While, variables_of
from autosched.te import ir
from autosched.te.dtype import INT8

Variables = list[Value]
"""Those of the first point, and then of each other."""


class Lockstep:
    def __init__(self, tile: UnrolledTile) -> None:
        self._tile, self._values, self._fn = tile, tile.values, tile.fn
        self._start = [const(0, each.dtype, tile.lanes) for each in variables_of(tile.statement.sweep)]

    def emit(self) -> None:
        self._values.loads.unrolled = {}
        self._run(self._tile.statement.sweep, self._start * len(self._tile.points))

    def _run(self, body: Body, variables: Variables) -> Variables:
        for statement in body:
            self._tile.move_to(self._tile.points[0])
            variables = self._statement(statement, variables)
        return variables

    def _pass(self, body: Body, variables: Variables) -> Variables:
        """Of a loop, whose earlier passes may have changed what was loaded before it."""
        self._values.memory.tile += 1
        return self._run(body, variables)

    def _statement(self, statement: Statement, variables: Variables) -> Variables:
        values = self._values

        def failed() -> Variables:
            self._fn.store(values.memory.scratch, const(1, INT8))
            return variables

        match statement:
            case Let(var, value):
                result = values.applied(value, variables)
                if not isinstance(result, Index):
                    result = values.ranges.assume(values.materialize(result), 0, largest(var))
                values.bindings[var] = result
                return variables
            case Put():
                return self._put(statement, variables)
            case For(loop, body):
                return run_loop(values, loop, partial(self._pass, body), variables)
            case Check(test, body):
                return when(values, test, partial(self._run, body, variables), failed, variables)
            case While(test, body):

                def once(current: Variables) -> tuple[Value, Variables]:
                    following = self._pass(body, current)
                    return values.materialize(values.applied(test, following)), following

                return when(values, test, partial(self._fn.repeat, once, variables), lambda: variables, variables)
            case When(test, body):
                return when(values, test, partial(self._run, body, variables), lambda: variables, variables)
        raise AssertionError(statement)

    def _put(self, statement: Put, variables: Variables) -> Variables:
        tile, values, count, changed = self._tile, self._values, len(self._start), list(variables)
        for n, point in enumerate(tile.points):
            tile.move_to(point)
            own = variables[n * count : (n + 1) * count]
            results = [values.materialize(values.applied(each, own)) for each in statement.values]
            for target, result in zip(statement.targets, results, strict=True):
                if isinstance(target, ir.Operand):
                    changed[n * count + target.position] = self._fn.splat(result, tile.lanes)
                elif isinstance(target, ir.Load):
                    tile.store(result, target)
        tile.stores.flush()
        values.memory.tile += any(isinstance(each, ir.Load) for each in statement.targets)
        return changed
