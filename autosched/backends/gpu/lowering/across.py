"""Merging the results of the threads that share a reduction: by shuffles inside a warp, and through shared memory."""

from collections.abc import Sequence

from autosched.backends.gpu.lowering.program import SHARED, Assign, Barrier, If, Statement
from autosched.backends.gpu.lowering.scope import Scope, loop
from autosched.lowering.guards import conjunction
from autosched.schedule.binding import WARP
from autosched.te import ir
from autosched.te.affine import Linear, linear
from autosched.te.dim import product

_MOST_PARTNERS = 16  # that one thread adds up in a row


def merge_threads(scope: Scope, reduce: ir.Reduce, totals: Sequence[ir.Load]) -> tuple[list[Statement], list[ir.Expr]]:
    """The statements, and the tests for the threads that then have the whole result."""
    binding, over, totals = scope.binding, scope.outputs, tuple(totals)
    place = next((n for n, each in enumerate(binding.digits) if each.axis == binding.across), None)
    if place is None or (part := scope.digits[place]).extent == 1:
        return [], []

    def is_first_of(count: int) -> list[ir.Expr]:
        return [ir.op("eq", ir.op("mod", part, ir.index(count)), ir.index(0))] * (count > 1)

    statements, done = list[Statement](), 1
    apart = int(product(each.extent for each in scope.digits[:place]))
    while scope.shuffles and apart == 1 and done < min(part.hint, WARP):
        theirs = [ir.Op("shuffle", (each, ir.index(done)), each.dtype) for each in totals]
        statements.append(Assign(totals, ir.combined(reduce, totals, theirs), over))
        done *= 2
    own = scope.var("own", scope.threads)
    slots = [scope.for_each(f"parts{n}", SHARED, each.dtype, (*over, own)) for n, each in enumerate(totals)]

    def of(thread: Linear) -> tuple[ir.Load, ...]:
        return tuple(ir.Load(each.buffer, (*each.indices[:-1], thread.expr()), each.dtype) for each in slots)

    while done < part.hint:
        group = min(part.hint // done, _MOST_PARTNERS)
        partner = scope.var(f"partner{done}", group - 1)
        theirs_at = of(scope.own_thread + (linear(partner) + Linear((), 1)) * (done * apart))
        merge = loop(partner, [Assign(totals, ir.combined(reduce, totals, theirs_at), over)])
        statements.append(Assign(of(scope.own_thread), totals, over, conjunction(scope.active + is_first_of(done))))
        statements += [Barrier(), If(conjunction(scope.active + is_first_of(done := done * group)), tuple(merge))]
    return statements, is_first_of(part.hint)
