"""Whether some data give a definition one right answer, or one that depends on the order of its sums."""

from dataclasses import replace

import numpy as np

from autosched.errors import ArgumentError
from autosched.measure.check.reference import Reference
from autosched.measure.check.tolerance import Tolerance, largest
from autosched.schedule.rewrites import temporary
from autosched.te import ir
from autosched.te.dag import Stage
from autosched.te.definition import Definition
from autosched.te.evaluate import evaluate

_APPROXIMATED = ("exp", "log", "tanh", "erf", "sigmoid", "sin", "cos", "power")
_FUNCTION_ERROR = 8  # units in the last place
_LARGEST_SUM_ERROR = 128
_DRAWS = 6


def is_stable(definition: Definition, reference: Reference) -> bool:
    """Whether the outputs stay right when every sum and function errs as far as it may, either way.

    The root of a variance that is computed as E[x²] − E[x]² does not, on flat data. `sqrt(a * a - b * b)` does.
    """
    tolerance, generator = Tolerance.of(definition), np.random.default_rng(0)
    tolerance = replace(tolerance, relative=tolerance.relative / 2)
    for draw in range(_DRAWS):
        signs = generator.choice([1, -1] if draw > 1 else [1 - 2 * draw], len(definition.stages))
        try:
            outputs = evaluate(_with_errors(definition, signs), list(reference.inputs.values()))
        except ArgumentError:  # an index has moved out of range
            return False
        pairs = zip(outputs, reference.outputs.values(), strict=True)
        if any(tolerance.fault(moved, output, largest(output)) for moved, output in pairs):
            return False
    return True


def _with_errors(definition: Definition, signs: np.ndarray) -> Definition:
    """Adds to each stage an error in the direction of its sign. A sum errs in proportion to the sizes of its terms."""
    stages: list[Stage] = []
    for stage, sign in zip(definition.stages, signs, strict=True):

        def with_error(node: ir.Expr, sign: int = sign) -> ir.Expr:
            inexact = isinstance(node, ir.Op) and node.kind in _APPROXIMATED
            return _plus(node, node, sign * _FUNCTION_ERROR) if inexact else node

        body = ir.rewrite(stage.body, with_error)
        if isinstance(body, ir.Reduce) and body.dtype.is_float and body.kind in ("add", "mul"):
            sizes = ir.with_children(body, (_size(body.sources[0]),))
            parts = [Stage(f"{stage.name}.{n}", stage.axes, each) for n, each in enumerate((body, sizes))]
            total, size = (ir.Load(each.name, stage.axes, body.dtype) for each in parts)
            stages, body = stages + parts, _plus(total, size, sign * min(body.size, _LARGEST_SUM_ERROR))
        stages.append(replace(stage, body=body))
    added = (temporary(stage, "") for stage in stages if stage.name not in definition.by_name)
    return Definition((*definition.buffers, *added), tuple(stages))


def _size(term: ir.Expr) -> ir.Expr:
    """A term's magnitude. A product stays a product, which the evaluator sums far faster."""
    is_product = isinstance(term, ir.Op) and term.kind == "mul"
    return ir.op("mul", *map(_size, term.children)) if is_product else ir.op("abs", term)


def _plus(value: ir.Expr, size: ir.Expr, units: int) -> ir.Expr:
    return ir.op("add", value, ir.op("mul", size, ir.const(units * float(np.finfo(value.dtype).eps), value.dtype)))
