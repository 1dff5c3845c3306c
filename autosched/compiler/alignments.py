"""A slice of a tensor, or a piece of a concatenation, may start where no vector of a GPU can."""

import math
from collections.abc import Sequence

from autosched.graph.plan import ExecutionPlan, Placement
from autosched.task import Task
from autosched.te.dim import common_factor

_VECTOR_BYTES = 16


def alignments(plans: Sequence[ExecutionPlan]) -> dict[Task, dict[str, int]]:
    """What the addresses of a task's arguments are multiples of in all its calls, where that is less than a vector."""
    found: dict[Task, dict[str, int]] = {}
    for call in (call for plan in plans for call in plan.calls):
        own = found.setdefault(call.task, {})
        for arg, place in zip(call.task.definition.args, call.args, strict=True):
            offset = place.allocation.offset + place.byte_offset if isinstance(place, Placement) else 0
            if (step := common_factor(offset)) % _VECTOR_BYTES:
                own[arg.name] = math.gcd(step, own.get(arg.name, _VECTOR_BYTES))
    return found
