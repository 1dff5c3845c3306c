"""The order in memory of each node's dimensions.

Convolutions store channels last and the other operators follow their operands, so nothing is transposed between
layers. A node departs from that where it spares a reader a copy: attention writes its heads side by side.
"""

from autosched.graph.ir import Edge, Graph, Kind, Node
from autosched.graph.view import Order, View, order_of
from autosched.te.dim import hint


def choose_layouts(graph: Graph) -> dict[Node, View]:
    layouts: dict[Node, View] = {}
    required = {
        edge.source: view for _, edge in reversed(graph.outputs) if (view := placed(edge, View.dense(edge.shape)))
    }
    for past, present, axis in (each for each in graph.state if each.axis is not None):
        for node in (graph.inputs[past], graph.outputs[present][1].source):
            required[node] = View.dense(node.shape, grown_order(node, axis))
    for node in graph.nodes:
        if node in required:
            layouts[node] = required[node]
        elif node.op.kind is Kind.LEAF:
            layouts[node] = View.dense(node.shape)
        else:
            layouts[node] = _for_readers(graph, node, node.op.own_order(node) or _inherited(node, layouts))
    return layouts


def grown_order(node: Node, axis: int | None) -> Order:
    """Of state that grows in place."""
    return tuple(sorted(range(len(node.shape)), key=lambda dim: dim != axis))


def placed(edge: Edge, destination: View) -> View | None:
    """The layout of `edge`'s source under which `edge` lies at `destination`, if there is one."""
    back = edge.view.inverse(edge.source.shape)
    view = destination.compose(back) if back and edge.source.op.kind is not Kind.LEAF else None
    return view if view and view.is_plain else None


def _inherited(node: Node, layouts: dict[Node, View]) -> Order:
    """The order of the operand with the most varying dimensions; of equals, of the one that is computed last."""
    candidates: list[tuple[int, int, Order]] = [(0, 0, tuple(range(len(node.shape))))]
    for position, operand in enumerate(node.operands):
        if not operand.is_constant and (view := layouts[operand.source].compose(operand.view)):
            along = dict(zip(node.op.axes(node, position), view.strides, strict=True))
            strides = [along.get(dim, 0) for dim in range(len(node.shape))]
            candidates.append((sum(map(bool, strides)), operand.source.depth, order_of(strides)))
    return max(candidates, key=lambda each: each[:2])[2]


def _for_readers(graph: Graph, node: Node, natural: Order) -> View:
    reads = [(user.operands[position].view, user, position) for user, position in graph.users[node]]

    def copies(layout: View) -> int:
        return sum(not (seen := layout.compose(view)) or not seen.is_plain for view, _, _ in reads)

    best = View.dense(node.shape, natural)
    if not copies(best):
        return best
    orders = [_order_of_reading(node, view.transposed(user.op.reading_order(user, at))) for view, user, at in reads]
    layouts = [View.dense(node.shape, order) for order in (*orders, range(len(node.shape)))]
    # Another innermost dimension would only hide the copy in scattered stores.
    innermost = best.strides.index(1)
    return min([best, *(layout for layout in layouts if layout.strides[innermost] == 1)], key=copies)


def _order_of_reading(node: Node, view: View) -> Order:
    """The node's dimensions in the order in which `view`'s digits run through them."""
    strides = list(map(hint, View.dense(node.shape).strides))
    met = [
        dim
        for extent, step in view.digits
        for dim, stride in enumerate(strides)
        if stride < abs(hint(extent * step)) and abs(hint(step)) < stride * hint(node.shape[dim])
    ]
    return tuple(dict.fromkeys([*(dim for dim in range(len(strides)) if dim not in met), *met]))
