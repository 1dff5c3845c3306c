"""Which tasks can be expected to reach each other's speed."""

import math
from collections.abc import Hashable

from autosched.task import Task
from autosched.te import ir
from autosched.te.dag import Stage


def similarity_class(task: Task) -> Hashable | None:
    """Equal for tasks whose heaviest stages reuse their operands alike, at a similar arithmetic intensity.

    A convolution and a matrix product are alike: each has axes that only one operand reads, and a reduction that both
    do. A depthwise convolution is not, as both operands read its channel axis. None for a task without a reduction,
    whose speed says nothing about another's.
    """
    definition, heaviest = task.definition, _heaviest(task)
    if not isinstance(body := heaviest.body, ir.Reduce):
        return None
    intensity = max(1, definition.flop_ct) / sum(arg.nbytes for arg in definition.args)
    reuse = frozenset(_uses(heaviest).values())
    return reuse, body.kind, body.dtype, task.variant_names, round(math.log(intensity, 4))


def _heaviest(task: Task) -> Stage:
    stages = [stage for stage in task.definition.stages if stage.name not in task.definition.constant_names]
    return max(stages, key=lambda stage: stage.operations)


def _uses(stage: Stage) -> dict[ir.Axis, Hashable]:
    """For each axis, whether it is reduced, and which loads depend on it."""
    reduced = stage.body.axes if isinstance(stage.body, ir.Reduce) else ()
    return {
        axis: (axis in reduced, tuple(axis in load.free for load in ir.loads(stage.body)))
        for axis in (*stage.axes, *reduced)
        if axis.hint > 1
    }
