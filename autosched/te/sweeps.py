"""The kinds of `ir.Sweep`: what would take quadratic time if each result looked at every term.

| kind    | arguments   | value                                                                                       |
|---------|-------------|---------------------------------------------------------------------------------------------|
| sort    | place       | where the term is that a minimum or maximum takes once `place` others are gone              |
| scatter | place       | the reduction, whose terms are `select(target == place, ...)`. Every target must be a place |
| segment | start, stop | the reduction, with its first axis in that range. Unless empty, it must lie inside the axis |
| scan    | place       | the reduction, which is a running one. Only schedules make it                               |

A place is an axis of the stage, or 0 where that axis would have one element.
"""

import math

from autosched.te import ir


def is_descending(sort: ir.Sweep) -> bool:
    return sort.reduction.kind in ("max", "or")


def target_and_term(scatter: ir.Sweep) -> tuple[ir.Expr, ir.Expr]:
    test, term, _ = scatter.reduction.sources[0].children
    return test.children[0], term


def steering(sweep: ir.Sweep) -> frozenset[ir.Axis]:
    """The axes along which sweeps differ in their branches, or in the places that they write."""
    if sweep.kind == "scatter":
        return target_and_term(sweep)[0].free
    return frozenset[ir.Axis]().union(*(each.free for each in (sweep.children if sweep.kind == "sort" else sweep.args)))


def typical_length(segment: ir.Sweep) -> int:
    """Segments whose starts vary are taken to share their axis out, and the others to cover half of it."""
    count = math.prod(axis.hint for axis in segment.args[0].free)
    return -(-segment.axes[0].hint // max(count, 2))


def terms(sweep: ir.Sweep) -> int:
    """Of one sweep, at the hints."""
    size = sweep.reduction.size
    return size // sweep.axes[0].hint * typical_length(sweep) if sweep.kind == "segment" else size


def is_well_formed(sweep: ir.Sweep) -> bool:
    reduce, inner = sweep.reduction, (node for each in sweep.args for node in ir.walk(each))
    if not reduce.axes or any(isinstance(node, ir.Reduce) for node in inner):
        return False
    if any(each.dtype != ir.INDEX for each in sweep.args):
        return False
    if sweep.kind == "segment":
        return len(sweep.args) == 2
    if len(sweep.args) != 1 or not (sweep.place or sweep.args[0] is ir.index(0)):
        return False
    match sweep.kind, reduce.sources:
        case "sort", [key]:
            return len(reduce.axes) == 1 and sweep.place not in key.free
        case "scatter", [ir.Op(kind="select", args=(ir.Op(kind="eq", args=(target, place)), term, other))]:
            is_plain = (place,) == sweep.args and (other,) == reduce.identity
            return is_plain and sweep.place not in target.free | term.free
    return False
