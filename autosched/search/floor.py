"""The time below which no schedule of a task can go: that of its multiply-adds, at the machine's peak."""

import numpy as np

from autosched.codegen import guards
from autosched.schedule.state import State
from autosched.schedule.unit import Unit, units
from autosched.search import rules
from autosched.target import Hardware
from autosched.te import ir
from autosched.te.definition import Definition

_POINTS = 4096


def least_flops(definition: Definition, hardware: Hardware) -> float:
    """In float32 operations. Other arithmetic may run beside the multiply-adds, and so counts for nothing."""
    state = State(definition)
    for name in reversed(units(definition)):
        for step in rules.inline(state, name, hardware)[0]:
            state = step.apply(state)
    return sum(_products(unit) for unit in units(state.definition).values())


def _products(unit: Unit) -> float:
    match unit.reduction:
        case ir.Reduce(kind="add", sources=(ir.Op(kind="mul") as product,)) if product.dtype in ir.FLOATS:
            terms = unit.extents[[axis in product.free for axis in unit.axes]].prod(dtype=float)
            return 2 * terms * _unpadded_share(unit) * np.dtype(product.dtype).itemsize / 4
    return 0


def _unpadded_share(unit: Unit) -> float:
    reduce = unit.reduction and guards.guard(unit.reduction, unit.definition.by_name)
    rng, counts = np.random.default_rng(0), np.ones(_POINTS, bool)
    points = {axis: rng.integers(axis.extent, size=_POINTS) for axis in unit.axes}
    for form in map(guards.slack, guards.term_tests(reduce) if isinstance(reduce, ir.Reduce) else ()):
        counts &= form.offset + sum(rate * points[axis] for axis, rate in form.terms if isinstance(axis, ir.Axis)) >= 0
    return float(counts.mean())
