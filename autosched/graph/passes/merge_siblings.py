"""Products of one activation with several matrices of weights, as one product."""

from collections import Counter
from collections.abc import Hashable

import numpy as np

from autosched.graph.ir import Edge, Graph, Node
from autosched.graph.ops.base import Contract, spread_over
from autosched.graph.passes.rewrite import rewrite


def merge_siblings(graph: Graph) -> Graph:
    """x @ q, x @ k, x @ v   →   slices of x @ [q k v], which is one call and one pass over x."""
    families: dict[Hashable, list[Node]] = {}
    for node in graph.nodes:
        if _may_merge(graph, node):
            families.setdefault((node.op, node.operands[0]), []).append(node)
    # A rule sees a node with its activation rewritten, so that it is known by its bias, which is its own.
    by_bias = {node.operands[2].source: family for family in families.values() if family[1:] for node in family}
    slices: dict[Node, Edge] = {}

    def rule(node: Node, _: Counter[Node]) -> Edge | None:
        bias = node.operands[2].source if isinstance(node.op, Contract) and node.operands[2:] else None
        if bias not in by_bias:
            return None
        if bias not in slices:
            slices.update(_merged(by_bias[bias], node.operands[0]))
        return slices[bias]

    return rewrite(graph, rule)


def _may_merge(graph: Graph, node: Node) -> bool:
    """Weights that vary along the result's last dimension alone, and no epilogue that merging would cut off."""
    if not isinstance(node.op, Contract) or len(node.operands) != 3 or node in graph.results or not node.shape:
        return False
    last = len(node.shape) - 1
    *summed, column = node.op.axes(node, 1) or [None]
    if column != last or any(axis is not None for axis in summed) or last in node.op.axes(node, 0):
        return False
    own_bias = len(graph.users[node.operands[2].source]) == 1
    return own_bias and all(isinstance(user.op, Contract) for user, _ in graph.users[node])


def _merged(family: list[Node], x: Edge) -> dict[Node, Edge]:
    weights = np.concatenate([node.operands[1].array for node in family], axis=-1)
    bias = np.concatenate([node.operands[2].compact for node in family], axis=-1)
    shape = (*family[0].shape[:-1], weights.shape[-1])
    whole = Node(family[0].op, (x, spread_over(weights, weights.shape), spread_over(bias, shape)), shape, x.dtype).edge
    slices, start = {}, 0
    for node in family:
        slices[node.operands[2].source] = whole.slice(len(shape) - 1, start, node.shape[-1])
        start += int(node.shape[-1])
    return slices
