"""Common subexpressions. Exporters repeat the attention mask's arithmetic in every layer."""

from collections import Counter
from collections.abc import Hashable

from autosched.graph.ir import Edge, Graph, Node
from autosched.graph.passes.rewrite import rewrite


def eliminate_common_subexpressions(graph: Graph) -> Graph:
    """Weights are never taken for equal, even if they are: the tasks would change when the model is retrained."""
    seen: dict[Hashable, Node] = {}

    def rule(node: Node, _: Counter[Node]) -> Edge | None:
        if any(each.is_constant and each.literal is None for each in node.operands):
            return None
        operands = tuple(
            (repr(each.literal), each.dtype, each.shape) if each.is_constant else each for each in node.operands
        )
        first = seen.setdefault((node.op, operands, node.shape), node)
        return None if first is node else first.edge

    return rewrite(graph, rule)
