"""Computing only the rows of a last layer that an output shows, such as the logits of a prompt's last token."""

from dataclasses import replace

from autosched.graph.ir import Edge, Graph, Node
from autosched.graph.ops.base import Contract, Map
from autosched.graph.view import View
from autosched.te.dim import exact_quotient, product


def slice_before_products(graph: Graph) -> Graph:
    """(x @ w)[:, -1]   →   x[:, -1] @ w"""
    shown = [edge.source for _, edge in graph.outputs]

    def sliced(edge: Edge) -> Edge | None:
        node = edge.source
        if not isinstance(node.op, Map | Contract) or len(graph.users[node]) + shown.count(node) > 1:
            return None
        if isinstance(node.op, Contract):
            return _rows(node, edge)
        operands = [each.through(edge.view) for each in node.operands]
        fewer = list(map(sliced, operands))
        own = tuple(new or old for new, old in zip(fewer, operands, strict=True))
        return Node(node.op, own, edge.shape, node.dtype).edge if any(fewer) else None

    return replace(graph, outputs=tuple((name, sliced(edge) or edge) for name, edge in graph.outputs))


def _rows(node: Node, edge: Edge) -> Edge | None:
    """If the edge is a slice along a dimension that only the first operand has."""
    own, weights = (list(node.op.axes(node, n)) for n in (0, 1))
    for dim, stride in enumerate(View.dense(node.shape).strides):
        start = exact_quotient(edge.view.offset, stride)
        count = exact_quotient(edge.size, product(n for other, n in enumerate(node.shape) if other != dim))
        if dim in weights or dim not in own or start is None or not count or count == node.shape[dim]:
            continue
        if (rows := node.edge.slice(dim, start, count)).view.compose(View.dense(edge.shape)) == edge.view:
            x, w, *bias = node.operands
            operands = x.slice(own.index(dim), start, count), w, *(each.slice(dim, start, count) for each in bias)
            return Node(node.op, operands, rows.shape, node.dtype).edge.through(View.dense(edge.shape))
    return None
