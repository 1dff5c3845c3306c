"""Split an axis whose remainder is an index into its quotient and its remainder."""

from dataclasses import dataclass, replace

from autosched.errors import ScheduleError
from autosched.schedule.rewrites import simplified
from autosched.schedule.state import Rewrite, State
from autosched.te import ir
from autosched.te.affine import fold_division, linear
from autosched.te.dag import Stage
from autosched.te.definition import Definition


@dataclass(frozen=True, slots=True)
class SplitAxis(Rewrite):
    """Split an axis of a stage that nothing reads, by a divisor of its extent. A constant can then be packed.

    y[i:8] = sum(x[i // 2 + r] * w[i % 2, r] for r)   →   y[i:4, p:2] = sum(x[i + r] * w[p, r] for r)
    """

    stage: str
    axis: str
    divisor: int

    def rewritten(self, state: State) -> State:
        stage, buffer = state.stage(self.stage), state.definition.by_name[self.stage]
        dims = [n for n, axis in enumerate(stage.axes) if axis.name == self.axis and self.divisor > 1]
        if not dims or stage.axes[dims[0]].extent % self.divisor or state.consumers(self.stage):
            raise ScheduleError(f"The stage {self.stage!r} has no axis {self.axis!r} to split by {self.divisor}.")
        [dim] = dims
        axis, stride = stage.axes[dim], buffer.strides[dim]
        outer, inner = ir.Axis(axis.name, axis.extent // self.divisor), ir.Axis(f"{axis.name}m", self.divisor)
        body = ir.substitute(stage.body, {axis: (linear(outer) * self.divisor + linear(inner)).expr()})
        axes = (*stage.axes[:dim], outer, inner, *stage.axes[dim + 1 :])
        strides = (*buffer.strides[:dim], stride * self.divisor, *buffer.strides[dim:])
        split = replace(buffer, shape=tuple(each.extent for each in axes), strides=strides)
        buffers = tuple(split if each is buffer else each for each in state.definition.buffers)
        new = Stage(stage.name, axes, simplified(ir.rewrite(body, fold_division)))
        return State(Definition(buffers, tuple(new if each is stage else each for each in state.definition.stages)))
