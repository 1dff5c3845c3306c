"""Which tasks may use a fast algorithm, whose error is in proportion to a whole tile's largest value."""

from collections.abc import Sequence
from dataclasses import replace

from autosched.graph.ir import Graph, Node
from autosched.graph.plan import ExecutionPlan
from autosched.graph.sensitivity import feeding_discontinuities, feeding_singularities, has_learned_weights
from autosched.task import Task


def with_fast_algorithms(graph: Graph) -> set[Node]:
    """The nodes that have variants and may use them: their exact result has no sign or zero that anything relies on."""
    nodes = {node for node in graph.nodes if node.op.variants(node)}
    nodes -= feeding_discontinuities(graph) | feeding_singularities(graph) if nodes else set()
    return {node for node in nodes if has_learned_weights(node) and _has_both_signs(node)}


def _has_both_signs(node: Node) -> bool:
    """For each result, unless its weights are all zero."""
    weights = node.operands[1].array
    summed = tuple(dim for dim, axis in enumerate(node.op.axes(node, 1)) if axis is None)
    return bool(((weights.max(summed) > 0) == (weights.min(summed) < 0)).all())


def with_common_variants(plans: Sequence[ExecutionPlan]) -> list[ExecutionPlan]:
    """Equal tasks share one schedule, so each keeps only the variants that all its calls allow."""
    tasks: dict[str, Task] = {}
    for task in (call.task for plan in plans for call in plan.calls):
        first = tasks.setdefault(task.key, task)
        if not first.variants.keys() <= task.variants.keys():
            common = {name: each for name, each in first.variants.items() if name in task.variants}
            tasks[task.key] = replace(first, variants=common)
    return [replace(plan, calls=tuple(replace(c, task=tasks[c.task.key]) for c in plan.calls)) for plan in plans]
