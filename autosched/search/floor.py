"""The time below which no schedule of a task can go: that of its multiply-adds, at the machine's peak."""

import math

import numpy as np

from autosched.codegen import guards
from autosched.schedule.state import State
from autosched.schedule.unit import Unit, units
from autosched.search import rules
from autosched.search.padding import borders
from autosched.target import Hardware
from autosched.te import ir
from autosched.te.affine import inequalities, linear
from autosched.te.definition import Definition


def least_flops(definition: Definition, hardware: Hardware) -> float:
    """In float32 operations. Other arithmetic may run beside the multiply-adds, and so counts for nothing."""
    state = State(definition)
    for name in reversed(units(definition)):
        for step in max(rules.inline(state, name, hardware), key=len):
            state = step.apply(state)
    return sum(_products(unit) for unit in units(state.definition).values())


def _products(unit: Unit) -> float:
    match unit.reduction:
        case ir.Reduce(kind="add", sources=(ir.Op(kind="mul") as product,)) if product.dtype in ir.FLOATS:
            if _may_skip_terms(product, unit):
                return 0
            terms = unit.extents[[axis in product.free for axis in unit.axes]].prod(dtype=float)
            return 2 * terms * math.prod(border.kept for border in borders(unit)) * np.dtype(product.dtype).itemsize / 4
    return 0


def _may_skip_terms(product: ir.Expr, unit: Unit) -> bool:
    """In ways that are not counted here: by a table's zeros, a shared quotient, or a condition that is no border."""
    for node in ir.walk(guards.guard(product, unit.definition.by_name)):
        match node:
            case ir.Load() if unit.definition.by_name[node.buffer].role == "table":
                return True
            case ir.Load() if not unit.packs(node) and not all(linear(index).is_affine for index in node.indices):
                return True
            case ir.Op(kind="masked" | "select", args=(test, *_)):
                forms, exact = inequalities(test)
                spatial = (sum(axis in unit.stage.axes for axis, _ in form.terms) for form in forms)
                if not (exact and all(form.is_affine for form in forms) and set(spatial) == {1}):
                    return True
    return False
