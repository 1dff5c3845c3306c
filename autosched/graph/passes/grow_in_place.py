"""State that each run appends to stays where it is."""

from collections import Counter
from dataclasses import replace

from autosched.graph.ir import Edge, Graph, Node
from autosched.graph.ops.base import Concat, Contract, Join
from autosched.graph.ops.elementwise import cast, cast_to
from autosched.graph.passes.rewrite import rewrite
from autosched.te.dim import is_fixed
from autosched.te.dtype import FLOAT32


def grow_in_place(graph: Graph) -> Graph:
    """present = concat(past, new)   →   a join whose first piece lies there already.

    Half floats are rounded as they are appended, and products read them so.
    """
    state, wanted = list(graph.state), dict[Node, Node]()
    for n, each in enumerate(graph.state):
        past, joined = graph.inputs[each.input], _uncast(graph.outputs[each.output][1])
        if not isinstance(op := joined.source.op, Concat) or joined != joined.source.edge or joined.source in wanted:
            continue
        if _uncast(joined.source.operands[0]) == past.edge and not is_fixed(past.shape[op.axis]):
            state[n], wanted[joined.source] = each._replace(axis=op.axis), past
    pasts, joins = iter([wanted[node] for node in graph.nodes if node in wanted]), dict[Node, Node]()

    def join(node: Node, _: Counter[Node]) -> Edge:
        assert isinstance(node.op, Concat)
        pieces = (past := next(pasts)).edge, *(cast(each, past.dtype) for each in node.operands[1:])
        joins[past] = Node(Join(node.op.axis), pieces, node.shape, past.dtype)
        return cast(joins[past].edge, node.dtype)

    if not wanted:
        return graph
    graph = rewrite(graph, join, wanted)
    results = {each.output: joins[graph.inputs[each.input]].edge for each in state if each.axis is not None}
    outputs = tuple((name, results.get(n, edge)) for n, (name, edge) in enumerate(graph.outputs))
    return rewrite(replace(graph, outputs=outputs, state=tuple(state)), _read_narrow)


def _uncast(edge: Edge) -> Edge:
    """What it is, but for widening or rounding a half float."""
    node = edge.source
    is_cast = node.op == cast_to(node.dtype) and (node.dtype.is_half or node.operands[0].dtype.is_half)
    return node.operands[0].through(edge.view) if is_cast else edge


def _read_narrow(node: Node, _: Counter[Node]) -> Edge | None:
    if not isinstance(node.op, Contract) or len(node.operands) != 2 or node.dtype != FLOAT32:
        return None
    x, wide = node.operands
    is_state = (narrow := _uncast(wide)) != wide and isinstance(narrow.source.op, Join)
    return Node(node.op, (x, narrow), node.shape, node.dtype).edge if is_state else None
