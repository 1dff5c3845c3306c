"""A reduction's rounds: each brings its operands into shared memory, and adds its terms to the accumulators."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from autosched.backends.gpu.lowering.copies import Copy
from autosched.backends.gpu.lowering.program import FAILURE, REGISTERS, STACK, Assign, Barrier, If, Statement
from autosched.backends.gpu.lowering.scope import Point, Scope, loop, unravel, where
from autosched.backends.gpu.lowering.tensor_cores import mma
from autosched.backends.gpu.memory import LEAST_ON_STACK, MOST_OPEN_TERMS, shared_operands
from autosched.lowering.guards import conjunction
from autosched.lowering.index_checks import out_of_range
from autosched.schedule.binding import is_product_of
from autosched.te import ir
from autosched.te.affine import Linear, linear
from autosched.te.dim import ceil_div, maximum, product


def index_checks(scope: Scope, exprs: Sequence[ir.Expr], over: tuple[ir.Axis, ...], *valid: ir.Expr) -> list[Assign]:
    tests = (conjunction([*valid, scope.at(each)]) for each in out_of_range(scope.analysis, *exprs))
    return [replace(FAILURE, over=over, test=test) for test in tests]


class Rounds:
    def __init__(self, scope: Scope, reduce: ir.Reduce) -> None:
        self._scope, self._reduce, spatial = scope, reduce, scope.analysis.spatial
        self._tiles = dict(zip(reduce.axes, scope.tile[spatial:], strict=True))
        self._counts = [maximum(ceil_div(axis.extent, size), 1) for axis, size in self._tiles.items()]
        self._round = scope.var("round", product(self._counts))
        operands = shared_operands(scope.binding, np.array([scope.thread.hint]))
        self._copies = [Copy(scope, number, each) for number, each in enumerate(operands)]
        self.totals = tuple(
            scope.for_each(f"acc{n}", REGISTERS, each.dtype, scope.outputs) for n, each in enumerate(reduce.sources)
        )

    def statements(self) -> list[Statement]:
        scope, copies, this = self._scope, self._copies, self._round
        lets, origin = self._origin("", this)
        scope.origin |= origin
        start, restart, finish = self._blocked_sums()
        start.append(Assign(self.totals, self._reduce.identity, scope.outputs))
        if not scope.binding.double[0]:
            fetches, commits = [each.fetch(origin) for each in copies], [each.commit(Linear()) for each in copies]
            copy: list[Statement] = [*fetches, Barrier(), *commits, Barrier()] if copies else []
            return [*start, *loop(this, [*lets, *copy, *self._update(Linear()), *restart]), *finish]
        first = dict.fromkeys(origin, Linear())
        start += [*(each.fetch(first) for each in copies), *(each.commit(Linear()) for each in copies), Barrier()]
        # The last round fetches its own operands again, which spares all rounds a branch.
        following = ir.op("min", ir.op("add", this, ir.index(1)), ir.index(this.extent - 1))
        next_lets, next_origin = self._origin("next", following)
        side = linear(ir.op("mod", this, ir.index(2)))
        body = [*lets, *next_lets, *(each.fetch(next_origin) for each in copies), *self._update(side)]
        body += [*(each.commit(Linear((), 1) - side) for each in copies), Barrier(), *restart]
        return [*start, *loop(this, body), *finish]

    def _origin(self, role: str, number: ir.Expr) -> tuple[list[Statement], Point]:
        own = [self._scope.var(f"{axis.name}{role}", count) for axis, count in zip(self._tiles, self._counts)]
        origin = {axis: linear(var) * size for (axis, size), var in zip(self._tiles.items(), own)}
        return unravel(number, own[::-1]), origin

    def _update(self, side: Linear) -> list[Statement]:
        scope, reduce, spatial = self._scope, self._reduce, self._scope.analysis.spatial
        over, copies = (*scope.elements[spatial:], *scope.outputs), {each.expr: each for each in self._copies}
        if scope.binding.matrix:
            body: list[Statement] = [mma(scope, self.totals[0], [copies[x] for x in reduce.sources[0].children], side)]
        else:
            reads = {expr: copy.read(side, scope.local) for expr, copy in copies.items()}
            sources = [scope.at(ir.substitute(each, reads)) for each in reduce.sources]
            values = ir.combined(reduce, self.totals, sources)
            match sources:
                case [ir.Op(kind="mul", args=factors)] if reduce.kind == "add" and reduce.dtype.is_float:
                    values = (ir.Op("fma", (*factors, *self.totals), reduce.dtype),)
            tests = [] if is_product_of(scope.analysis, set(copies)) else scope.inside(reduce.axes)
            body = [Assign(self.totals, tuple(map(where, [tests] * len(values), values, self.totals)), over)]
        body += index_checks(scope, reduce.sources, over, *scope.inside(scope.analysis.axes))
        for step in reversed(scope.repeats[spatial:]):
            body = loop(step, body)
        return body

    def _blocked_sums(self) -> tuple[list[Statement], list[Statement], list[Statement]]:
        """What comes before, in and after the rounds, so that a long sum restarts from zero in blocks.

        Large tiles keep the outer sums in memory. They are seldom touched, and would halve the registers.
        """
        scope, reduce, chain = self._scope, self._reduce, self._scope.analysis.longest_chain
        start, restart, finish = list[Statement](), list[Statement](), list[Statement]()
        terms = int((scope.binding.repeats * scope.binding.register)[0, scope.analysis.spatial :].prod())
        rounds = MOST_OPEN_TERMS // terms if reduce.is_open else self._round.hint
        space = STACK if product(axis.extent for axis in scope.outputs) >= LEAST_ON_STACK else REGISTERS
        inner, period = self.totals, max((chain or 0) // terms, 1)
        while chain and period < rounds:
            outer = (scope.for_each(f"sum{len(start)}", space, reduce.dtype, scope.outputs),)
            start.append(Assign(outer, reduce.identity, scope.outputs))
            move = Assign((*outer, *inner), (*ir.combined(reduce, outer, inner), *reduce.identity), scope.outputs)
            is_due = ir.op("eq", ir.op("mod", self._round, ir.index(period)), ir.index(period - 1))
            restart.append(If(is_due, (move,)))
            finish.append(Assign(self.totals, ir.combined(reduce, self.totals, outer), scope.outputs))
            inner, period = outer, period * chain
        return start, restart, finish
