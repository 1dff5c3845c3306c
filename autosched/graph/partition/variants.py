"""Which tasks may use a fast algorithm, whose error is in proportion to a whole tile's largest value."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from autosched.graph.ir import Graph, Kind, Node
from autosched.graph.ops.base import Product, exp, is_sum
from autosched.graph.partition.pairing import paired
from autosched.graph.partition.strassen import strassen
from autosched.graph.plan import ExecutionPlan
from autosched.graph.sensitivity import feeding_jumps, feeding_singularities, has_learned_weights
from autosched.task import PAIRED, STRASSEN, Task
from autosched.te.definition import Definition
from autosched.te.dtype import FLOAT32


def with_fast_algorithms(graph: Graph) -> set[Node]:
    """The nodes that have variants and may use them: their exact result has no sign or zero that anything relies on.

    Those of integers always may, as they make no error.
    """
    # Tied weights are stored once, as they are.
    tables = {node.operands[0].source for node in graph.nodes if node.op.kind is Kind.LOOKUP}
    nodes = {node for node in graph.nodes if is_float_product(node) and node.operands[1].source not in tables}
    nodes |= {node for node in graph.nodes if node.op.variants(node)}
    exact = {node for node in nodes if not node.dtype.is_float}
    if nodes == exact:
        return exact
    nodes -= feeding_jumps(graph, has_learned_weights) | feeding_singularities(graph, _adds_up)
    # Without a bias, an empty part of an image gives zeros, and the algorithm's noise there is all that others read.
    needing_zeros = feeding_jumps(graph, _fills_zeros) | feeding_singularities(graph, _fills_zeros)
    nodes -= {node for node in nodes & needing_zeros if not _fills_zeros(node)}
    return exact | {node for node in nodes if has_learned_weights(node) and _has_both_signs(node)}


def is_float_product(node: Node) -> bool:
    """Of float32 activations and constant float32 weights."""
    is_layer = isinstance(node.op, Product) and node.operands[1].is_constant
    return is_layer and all(each.dtype == FLOAT32 for each in node.operands)


def with_fast_products(direct: Definition, variants: Mapping[str, Definition]) -> dict[str, Definition]:
    """The variants, and what becomes of each and of the direct definition when its products are made a faster way."""
    variants = {**variants, **({STRASSEN: new} if not variants and (new := strassen(direct)) else {})}
    named = {PAIRED: direct, **{f"{name}_{PAIRED}": each for name, each in variants.items()}}
    return {**variants, **{name: new for name, each in named.items() if (new := paired(each))}}


def _adds_up(node: Node) -> bool:
    return isinstance(node.op, Product) or is_sum(node)


def _fills_zeros(node: Node) -> bool:
    """Whether it adds a bias, is an exponential, or sums along its source's last dimension, an image's width."""
    if isinstance(node.op, Product):
        return any(bias.compact.any() for bias in node.operands[2:])
    if is_sum(node):
        return (None, 1) in zip(node.op.axes(node, 0), node.operands[0].view.strides, strict=True)
    return node.op == exp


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
