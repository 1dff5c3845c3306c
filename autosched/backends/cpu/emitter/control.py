"""The loop program's branches and loops, folded where their conditions are known."""

from collections.abc import Callable, Sequence

from autosched.backends.cpu.emitter.folding import Known
from autosched.backends.cpu.emitter.reductions import Evaluator
from autosched.backends.llvm.builder import Side
from autosched.backends.llvm.ir import Value
from autosched.lowering.loops import Loop
from autosched.te import ir
from autosched.te.dim import interval

Body = Callable[[list[Value]], Sequence[Value] | None]


def when(values: Evaluator, test: ir.Expr, then: Side, otherwise: Side, operands: Sequence[Value] = ()) -> list[Value]:
    outcome = values.applied(test, operands)
    if isinstance(outcome, Known):
        return list((then if outcome.value else otherwise)() or ())
    return values.fn.branch(values.materialize(outcome), then, otherwise)


def largest(var: ir.Axis) -> float:
    return min(interval(var.extent)[1], ir.MAX_ELEMENTS + 1) - 1


def run_loop(
    values: Evaluator, loop: Loop, body: Body, carried: Sequence[Value] = (), hot: bool = False
) -> list[Value]:
    ranges = values.ranges
    start, stop = values.index(loop.start), values.index(loop.stop)
    low, high = max(0, ranges.bounds(start)[0]), min(largest(loop.var), ranges.bounds(stop)[1] - 1)
    step = loop.step if isinstance(loop.step, int) else values.value(ir.index(loop.step))

    def once(counter: Value, current: list[Value]) -> Sequence[Value] | None:
        values.bindings[loop.var] = ranges.assume(counter, low, high)
        return body(current)

    def whole_loop() -> list[Value]:
        return values.fn.loop(ranges.value(start), ranges.value(stop), once, carried, step, hot=hot)

    if not loop.may_be_empty:
        return whole_loop()
    return when(values, ir.op("lt", loop.start, loop.stop), whole_loop, lambda: carried)
