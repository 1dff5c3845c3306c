"""Records under other keys that still serve: of a formula that has since been corrected, or for other sizes."""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from autosched.task import Task
from autosched.te import ir

_CORRECTIONS = {"add", "sub", "mul", "div", "neg", "abs", "cast", "select"}


def predecessors(tasks: Sequence[Task], recorded: Iterable[Task]) -> dict[Task, Task]:
    """For tasks that were never recorded, one that was: at the nearest other sizes, or one that is no longer wanted
    and differs only by a scale or a guard.

    It keeps only the variants that its successor allows.
    """
    known, wanted = set(recorded), set(tasks)
    if not (new := [task for task in tasks if task not in known]):
        return {}
    gone = {_signature(task): task for task in sorted(known - wanted, key=lambda task: task.key)}
    return {
        task: replace(old, variants={name: each for name, each in old.variants.items() if name in task.variants})
        for task in new
        if (old := _at_other_sizes(task, known) or gone.get(_signature(task)))
    }


def _at_other_sizes(task: Task, known: set[Task]) -> Task | None:
    def distance(other: Task) -> tuple[float, str]:
        return abs(math.log(max(other.definition.flop_ct, 1) / max(task.definition.flop_ct, 1))), other.key

    alike = (each for each in known if each.definition.key == task.definition.key)
    return min(alike, key=distance, default=None) if task.sizes else None


def _signature(task: Task) -> Hashable:
    """What a schedule's speed depends on: the memory, the reductions, and the functions that take time."""
    definition = task.definition
    memory = tuple((arg.shape, arg.strides, arg.dtype) for arg in definition.args if arg.role != "constant")
    reductions = tuple(
        (stage.body.kind, tuple(axis.extent for axis in (*stage.axes, *stage.body.axes)))
        for stage in definition.stages
        if isinstance(stage.body, ir.Reduce)
    )
    nodes = (node for stage in definition.stages for node in ir.walk(stage.body))
    kinds = {node.kind for node in nodes if isinstance(node, ir.Op) and node.dtype.is_float}
    return memory, reductions, frozenset(kinds - _CORRECTIONS)
