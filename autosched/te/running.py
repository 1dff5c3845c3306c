"""Running reductions, such as a cumulative sum: `y[i] = sum(x[r] for r if r <= i)`, in either direction."""

from typing import NamedTuple

from autosched.te import ir
from autosched.te.affine import inequalities


class Running(NamedTuple):
    reduction: ir.Reduce
    axis: ir.Axis
    """The result's, along which it runs."""
    term: ir.Expr
    """At the place `axis`. One that no result takes is the identity."""
    is_reversed: bool
    is_exclusive: bool


def running(body: ir.Expr) -> Running | None:
    """If a stage's body is one."""
    match body:
        case ir.Reduce(sources=(ir.Op(kind="select", args=(test, term, neutral)) as source,), axes=(other,)):
            gaps, is_exact = inequalities(test)
        case _:
            return None
    if not (is_exact and len(gaps) == 1 and neutral is body.identity[0] and len(test.free - {other}) == 1):
        return None
    [gap], [axis] = gaps, test.free - {other}
    sign = gap.coefficient(axis)
    if dict(gap.terms) != {axis: sign, other: -sign} or abs(sign) != 1 or gap.offset not in (0, -1):
        return None
    if axis in term.free or axis.extent != other.extent:
        return None
    if gap.offset:
        term = ir.substitute(source, {axis: ir.index((axis.extent - 1) * (sign > 0))})
    return Running(body, axis, ir.substitute(term, {other: axis}), sign < 0, bool(gap.offset))
