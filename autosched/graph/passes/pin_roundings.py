"""Protecting the multiplications and divisions whose rounding shows from the passes that would move them."""

from collections import Counter

from autosched.graph.ir import Edge, Graph, Node
from autosched.graph.ops.base import Map, Product, averaged, div, is_sum, mul, reciprocal, sqrt
from autosched.graph.passes.patterns import by_constant
from autosched.graph.passes.rewrite import rewrite
from autosched.graph.sensitivity import feeding_jumps, feeding_singularities, has_learned_weights

_PINNED_MUL, _PINNED_DIV = Map("mul", lambda a, b: a * b), Map("div", lambda a, b: a / b)
"""No pass takes them for `mul` and `div`."""


def pin_roundings(graph: Graph) -> Graph:
    """Keep a scale or a division as written where its last digit matters.

    549 * (1 / 9) may be under 61, which a cast would show. So would the root of a flat patch's variance.
    """
    stay = {node for node in feeding_jumps(graph, has_learned_weights) if _could_move(node)}
    stay |= {node for node in feeding_singularities(graph, _rounds_anyway) if _scales_an_exact_sum(node)}

    def pinned(node: Node, _: Counter[Node]) -> Edge:
        return Node(_PINNED_MUL if node.op == mul else _PINNED_DIV, node.operands, node.shape, node.dtype).edge

    def unpinned_average(node: Node, _: Counter[Node]) -> Edge | None:
        return mul(node.operands[0], reciprocal(node.operands[1])) if node.op == averaged else None

    return rewrite(rewrite(graph, pinned, stay), unpinned_average)


def _rounds_anyway(node: Node) -> bool:
    return has_learned_weights(node) or is_sum(node)


def _could_move(node: Node) -> bool:
    if node.op == mul and by_constant(node):
        return not has_learned_weights(_unscaled(node))
    return node.op in (div, averaged) and (node.operands[1].is_constant or node.operands[1].source.op == sqrt)


def _scales_an_exact_sum(node: Node) -> bool:
    if node.op in (mul, div) and by_constant(node):
        total = _unscaled(node)
        return isinstance(total.op, Product) and total.operands[1].is_constant and not has_learned_weights(total)
    return node.op == averaged


def _unscaled(node: Node) -> Node:
    while pair := by_constant(node):
        node = pair[0].source
    return node
