"""Records of tasks whose formulas have since been corrected, and which therefore have other keys now."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from autosched.task import Task
from autosched.te import ir

_CORRECTIONS = {"add", "sub", "mul", "div", "neg", "abs", "cast", "select"}


def predecessors(tasks: Sequence[Task], recorded: Iterable[Task]) -> dict[Task, Task]:
    """For tasks that were never recorded, one that was, is no longer wanted, and differs only by a scale or a guard.

    It keeps only the variants that its successor allows.
    """
    known, wanted = set(recorded), set(tasks)
    if not (new := [task for task in tasks if task not in known]):
        return {}
    gone = {_signature(task): task for task in sorted(known - wanted, key=lambda task: task.key)}
    return {
        task: replace(old, variants={name: each for name, each in old.variants.items() if name in task.variants})
        for task in new
        if (old := gone.get(_signature(task)))
    }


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
