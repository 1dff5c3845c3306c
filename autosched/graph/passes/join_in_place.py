"""Choosing the concatenations that are written in place."""

from collections import Counter

from autosched.graph.ir import Edge, Kind, Node
from autosched.graph.ops.base import Concat, Join
from autosched.graph.passes.rewrite import graph_pass

_MOST_SELECTED = 4


@graph_pass
def join_in_place(node: Node, _: Counter[Node]) -> Edge | None:
    """In place where a piece has a task of its own anyway. Otherwise it is better fused, as in a rotary embedding."""
    if isinstance(node.op, Concat) and (len(node.operands) > _MOST_SELECTED or any(map(_has_own_task, node.operands))):
        return Node(Join(node.op.axis), node.operands, node.shape, node.dtype).edge
    return None


def _has_own_task(edge: Edge) -> bool:
    while edge.view.inverse(edge.source.shape):
        if edge.source.op.kind is not Kind.MAP:
            return edge.source.op.kind in (Kind.HEAVY, Kind.JOIN)
        edge = max(edge.source.operands, key=lambda each: each.source.depth)
    return False
