"""The time below which no schedule of a task can go: that of its multiply-adds, at the machine's peak."""

import math

import numpy as np

from autosched.schedule.state import State
from autosched.schedule.unit import Unit, units
from autosched.search import rules
from autosched.search.padding import borders
from autosched.target import Hardware
from autosched.te import ir
from autosched.te.definition import Definition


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
            return 2 * terms * math.prod(border.kept for border in borders(unit)) * np.dtype(product.dtype).itemsize / 4
    return 0
