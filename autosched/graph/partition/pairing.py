"""Winograd's paired products (1968), for processors that have adders beside their multiply-add units.

    x₀·w₀ + x₁·w₁ = (x₀ + w₁)(x₁ + w₀) − x₀·x₁ − w₀·w₁

The last two terms add up to one sum for each row and one for each column. Of every four terms, or else three, two are
paired, which keeps both kinds of units busy. Adding x to w loses the digits of the smaller, so each row of x and each
column of w is first scaled to length 1.
"""

import math
from functools import partial, reduce

from autosched.graph.partition.products import NewStages, summed, weighted_sum
from autosched.te import ir
from autosched.te.dag import Stage
from autosched.te.definition import Definition

_FEWEST_TERMS, _FEWEST_COLUMNS = 32, 48  # below these, scaling costs more than pairing saves
_add, _sub, _mul = (partial(ir.op, kind) for kind in ("add", "sub", "mul"))


def paired(definition: Definition) -> Definition | None:
    """With the terms of its large products with constants in pairs, if it has any."""
    original = definition
    for stage in original.stages:
        if factors := weighted_sum(definition, stage):
            definition = _paired(definition, stage, *factors) or definition
    return None if definition is original else definition


def _paired(definition: Definition, stage: Stage, x: ir.Load, w: ir.Load) -> Definition | None:
    total = stage.body
    assert isinstance(total, ir.Reduce)
    rows, columns = ([axis for axis in stage.axes if axis in each.free] for each in (x, w))
    cuts = [(axis, parts) for parts in (4, 3) for axis in total.axes[::-1] if axis.hint % parts == 0]
    if not cuts or total.size < _FEWEST_TERMS or math.prod(axis.hint for axis in w.free - x.free) < _FEWEST_COLUMNS:
        return None
    (axis, count), new = cuts[0], NewStages(definition)
    part, short = ir.Axis("part", count), ir.Axis(axis.name, axis.hint // count)
    axes, add = tuple(short if each is axis else each for each in total.axes), new.add

    def term(n: ir.Expr) -> dict[ir.Expr, ir.Expr]:
        return {axis: _add(_mul(short, ir.index(count)), n)}

    def scaled(name: str, factor: ir.Load, own: list[ir.Axis], is_constant: bool) -> list[ir.Expr]:
        """Its length, the sum of its pairs, and its parts. A row keeps its order, so that it is read as one stream."""
        length, value = new.normalised(name, factor, stage)
        if is_constant:
            unit = add(f"{name}.scaled", [part, *axes, *own], ir.substitute(value, term(part)))
        else:
            unit = add(f"{name}.scaled", [*own, *total.axes], value)
        parts = [ir.substitute(unit, {part: n} | term(n)) for n in map(ir.index, range(count))]
        return [length, add(f"{name}.pairs", own, summed(total, _mul(*parts[:2]), *axes)), *parts]

    x_length, x_pairs, *xs = scaled("rows", x, rows, is_constant=False)
    w_length, w_pairs, *ws = scaled("columns", w, columns, is_constant=True)
    terms = [_mul(_add(xs[0], ws[1]), _add(xs[1], ws[0])), *map(_mul, xs[2:], ws[2:])]
    label = definition.by_name[stage.name].label
    sums = add(f"{label}.paired", stage.axes, summed(total, reduce(_add, terms), *axes))
    result = Stage(stage.name, stage.axes, _mul(_mul(_sub(_sub(sums, x_pairs), w_pairs), w_length), x_length))
    return new.before(result)
