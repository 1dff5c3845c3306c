"""Which tasks can be expected to reach each other's speed."""

import math
from collections.abc import Hashable

from autosched.task import Task
from autosched.te import ir


def similarity_class(task: Task) -> Hashable | None:
    """Equal for tasks whose heaviest stages reuse their operands alike, at a similar arithmetic intensity.

    A convolution and a matrix product are alike: each has axes that only one operand reads, and a reduction that both
    do. A depthwise convolution is not, as both operands read its channel axis. None for a task without a reduction,
    whose speed says nothing about another's.
    """
    definition = task.definition
    stages = [stage for stage in definition.stages if stage.name not in definition.constant_names]
    heaviest = max(stages, key=lambda stage: stage.operations)
    if not isinstance(body := heaviest.body, ir.Reduce):
        return None
    loads = ir.loads(body)
    reuse = frozenset(
        (axis in body.axes, tuple(axis in load.free for load in loads))
        for axis in (*heaviest.axes, *body.axes)
        if axis.extent > 1
    )
    intensity = max(1, definition.flop_ct) / sum(arg.nbytes for arg in definition.args)
    return reuse, body.kind, body.dtype, task.variant_names, round(math.log(intensity, 4))
