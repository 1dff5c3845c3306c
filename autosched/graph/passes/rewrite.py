"""The loop that every pass shares."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import replace

from autosched.graph.ir import Edge, Graph, Kind, Node

NodeRewrite = Callable[[Node, Counter[Node]], Edge | None]
"""Gives what replaces a node, or None to keep it. It is also told how often each earlier node is used."""


def graph_pass(rule: NodeRewrite) -> Callable[[Graph], Graph]:
    """Decorates a rewrite of one node, to make the pass that offers it every node of a graph."""
    return lambda graph: rewrite(graph, rule)


def rewrite(graph: Graph, rule: NodeRewrite, among: Collection[Node] | None = None) -> Graph:
    """Offer each node, or those `among`, to `rule`: producers first, and with their operands already rewritten."""
    replaced: dict[Node, Edge] = {}
    uses: Counter[Node] = Counter()

    def updated(edge: Edge) -> Edge:
        new = replaced.get(edge.source)
        return edge if new is None else new.through(edge.view)

    for node in graph.nodes:
        if node.op.kind is Kind.LEAF:
            continue
        operands = tuple(map(updated, node.operands))
        current = node if operands == node.operands else Node(node.op, operands, node.shape, node.dtype)
        result = rule(current, uses) if among is None or node in among else None
        if result is not None or current is not node:
            replaced[node] = result or current.edge
        uses[result.source if result else current] += len(graph.users[node]) + (node in graph.results)
    return replace(graph, outputs=tuple((name, updated(edge)) for name, edge in graph.outputs))
