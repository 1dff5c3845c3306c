"""Exporters write a tied embedding twice: as a table, and transposed for the last product."""

from collections import Counter

import numpy as np

from autosched.graph.ir import Edge, Graph, Node
from autosched.graph.passes.patterns import table_of, weights_by_row
from autosched.graph.passes.rewrite import rewrite


def tie_weights(graph: Graph) -> Graph:
    """A product reads the table that equals its weights, so that they are narrowed and stored once."""
    tables = list(dict.fromkeys(filter(None, map(table_of, graph.nodes))))

    def rule(node: Node, _: Counter[Node]) -> Edge | None:
        rows = weights_by_row(node)
        if not rows or rows in tables or not (table := next((each for each in tables if _same(each, rows)), None)):
            return None
        x, _weights, bias = node.operands
        return Node(node.op, (x, table.transpose([1, 0]), bias), node.shape, node.dtype).edge

    return rewrite(graph, rule)


def _same(a: Edge, b: Edge) -> bool:
    is_alike = (a.shape, a.dtype) == (b.shape, b.dtype) and np.array_equal(a.array[-1], b.array[-1])
    return is_alike and np.array_equal(a.array, b.array)
