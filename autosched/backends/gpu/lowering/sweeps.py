"""A sweep, which one thread makes alone."""

from autosched.backends.gpu.lowering.program import FAILURE, REGISTERS, Assign, For, If, Let, Statement, While
from autosched.backends.gpu.lowering.scope import Scope
from autosched.lowering import loops
from autosched.lowering.sweeps import sweep_body
from autosched.te import ir


def one_sweep(scope: Scope, sweep: ir.Sweep) -> tuple[Statement, ...]:
    """For a thread whose point is inside the stage."""
    body = sweep_body(scope.analysis, sweep, 1, has_float64=False)
    registers = {x: scope.for_each(f"x{x.position}", REGISTERS, x.dtype, ()) for x in loops.variables_of(body)}
    return _translated(loops.mapped(body, lambda expr: ir.substitute(scope.placed(expr), registers)))


def _translated(body: loops.Body) -> tuple[Statement, ...]:
    statements: list[Statement] = []
    for statement in body:
        match statement:
            case loops.Let(var, value):
                statements.append(Let(var, value))
            case loops.Put(targets, values):
                statements.append(Assign(tuple(each for each in targets if isinstance(each, ir.Load)), values))
            case loops.For(loop, inner):
                statements.append(For(loop.var, _translated(inner), (loop.start, loop.stop)))
            case loops.While(test, inner):
                statements.append(While(test, _translated(inner)))
            case loops.Check(test, inner):
                statements += [If(ir.op("not", test), (FAILURE,)), If(test, _translated(inner))]
            case loops.When(test, inner):
                statements.append(If(test, _translated(inner)))
    return tuple(statements)
