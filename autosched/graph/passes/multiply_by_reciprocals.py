"""Replacing divisions by multiplications, where the numerical policy allows it."""

from collections import Counter

from autosched.graph.ir import Edge, Node, constant
from autosched.graph.ops.base import Product, div, mul, reciprocal, sqrt
from autosched.graph.passes.patterns import constant_factor, is_softmax
from autosched.graph.passes.rewrite import graph_pass
from autosched.te.dim import hint


@graph_pass
def multiply_by_reciprocals(node: Node, _: Counter[Node]) -> Edge | None:
    """x / d   →   x * (1 / d), only where x or d already carries rounding errors and 1 / d cannot overflow."""
    if node.op != div:
        return None
    x, d = node.operands
    if d.literal and isinstance(x.source.op, Product) and (factor := constant_factor(node, d)) is not None:
        return mul(x, constant(factor.item(), node.dtype))
    source = d.source
    if hint(d.size) > hint(source.edge.size) and (source.op == sqrt or is_softmax(x, source)):
        return mul(x, reciprocal(source.edge).through(d.view))
    return None
