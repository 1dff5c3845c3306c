"""Protecting the multiplications and divisions whose rounding shows from the passes that would move them."""

from collections import Counter

from autosched.graph.ir import Edge, Graph, Node
from autosched.graph.ops.base import Map, averaged, div, mul, reciprocal, sqrt
from autosched.graph.passes.patterns import by_constant
from autosched.graph.passes.rewrite import rewrite
from autosched.graph.sensitivity import feeding_discontinuities, has_learned_weights

_PINNED_MUL, _PINNED_DIV = Map("mul", lambda a, b: a * b), Map("div", lambda a, b: a / b)
"""No pass takes them for `mul` and `div`."""


def pin_roundings(graph: Graph) -> Graph:
    """Keep a scale or a division as written if a comparison or rounding reads it: 549 * (1 / 9) may be under 61."""

    def must_stay(node: Node) -> bool:
        if node.op == mul and by_constant(node):
            while pair := by_constant(node):
                node = pair[0].source
            return not has_learned_weights(node)
        return node.op in (div, averaged) and (node.operands[1].is_constant or node.operands[1].source.op == sqrt)

    def pinned(node: Node, _: Counter[Node]) -> Edge:
        return Node(_PINNED_MUL if node.op == mul else _PINNED_DIV, node.operands, node.shape, node.dtype).edge

    def unpinned_average(node: Node, _: Counter[Node]) -> Edge | None:
        return mul(node.operands[0], reciprocal(node.operands[1])) if node.op == averaged else None

    return rewrite(rewrite(graph, pinned, set(filter(must_stay, feeding_discontinuities(graph)))), unpinned_average)
