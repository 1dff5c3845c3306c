"""What the fast algorithms for any product with constants share: finding it in a definition, and adding stages."""

from collections.abc import Sequence

import numpy as np

from autosched.schedule.rewrites import simplified, temporary
from autosched.te import ir
from autosched.te.dag import Buffer, Stage, dense_strides
from autosched.te.definition import Definition
from autosched.te.dtype import FLOAT32

_SHORTEST = ir.const(1e-30, FLOAT32)  # far below any length but 0


def weighted_sum(definition: Definition, stage: Stage) -> tuple[ir.Load, ir.Load] | None:
    """The activations and the constants of a float32 sum of products in which each serves several results."""
    match stage.body:
        case ir.Reduce(kind="add", sources=(ir.Op(kind="mul", args=(ir.Load() as x, ir.Load() as w)),)) as total:
            constants = definition.constant_names
            is_plain = x.dtype == FLOAT32 and not total.is_open and (x.free & w.free).issuperset(total.axes)
            if is_plain and w.buffer in constants and x.buffer not in constants and x.free - w.free and w.free - x.free:
                return x, w
    return None


def summed(total: ir.Reduce, term: ir.Expr, *axes: ir.Axis) -> ir.Expr:
    """Another sum of the kind of `total`."""
    return ir.Reduce((term,), axes, total.combine, total.identity, 0)


class NewStages:
    def __init__(self, definition: Definition) -> None:
        self._definition, self._stages, self._buffers = definition, list[Stage](), list[Buffer]()

    def add(self, label: str, axes: Sequence[ir.Axis], body: ir.Expr) -> ir.Load:
        """A stage that is written in any axes. Gives its load in those."""
        own = {axis: ir.Axis(f"i{n}", axis.extent) for n, axis in enumerate(axes)}
        self._stages.append(stage := Stage(self._name(), tuple(own.values()), simplified(ir.substitute(body, own))))
        self._buffers.append(temporary(stage, label))
        return ir.Load(stage.name, tuple(axes), body.dtype)

    def table(self, label: str, values: np.ndarray, indices: tuple[ir.Expr, ...]) -> ir.Load:
        name, shape, flat = self._name(), values.shape, tuple(map(float, values.flat))
        self._buffers.append(Buffer(name, shape, FLOAT32, "table", dense_strides(shape), label, flat))
        return ir.Load(name, indices, FLOAT32)

    def normalised(self, label: str, factor: ir.Load, stage: Stage) -> tuple[ir.Load, ir.Expr]:
        """The length of each row or column that a stage's product reads of a factor, and the factor over that."""
        own = [axis for axis in stage.axes if axis in factor.free]
        total = stage.body
        assert isinstance(total, ir.Reduce)
        squares = self.add(f"{label}.squares", own, summed(total, ir.op("mul", factor, factor), *total.axes))
        length = self.add(f"{label}.length", own, ir.op("sqrt", squares))
        return length, ir.op("mul", factor, ir.op("div", ir.const(1, FLOAT32), ir.op("max", length, _SHORTEST)))

    def before(self, stage: Stage) -> Definition:
        """The definition with them, and then this in place of the stage of its name."""
        stages, at = self._definition.stages, self._definition.positions[stage.name]
        buffers = (*self._definition.buffers, *self._buffers)
        return Definition(buffers, (*stages[:at], *self._stages, stage, *stages[at + 1 :]))

    def _name(self) -> str:
        return f"t{max(int(name[1:]) for name in self._definition.by_name) + len(self._buffers) + 1}"
