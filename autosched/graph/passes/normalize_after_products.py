"""Dividing by a softmax's sum after the product that reads it."""

from collections import Counter

from autosched import te
from autosched.graph.ir import Edge, Node
from autosched.graph.ops.base import Contract, Map, mul, reciprocal
from autosched.graph.passes.patterns import is_softmax
from autosched.graph.passes.rewrite import graph_pass
from autosched.graph.view import View
from autosched.te.dim import never_negative

_zero_for_nan = Map("where", lambda x: te.if_then_else(te.isnan(x), 0, x), smooth=True)
_share_of = Map("reciprocal", lambda total: 1 / te.if_then_else(total < 1, 1, total), smooth=True)


@graph_pass
def normalize_after_products(node: Node, uses: Counter[Node]) -> Edge | None:
    """softmax(s) @ v   →   (exp(s - max(s)) @ v) / sum, which spares a pass over the scores, the largest tensor here.

    A guard that turns the shares of a fully masked row from NaN to 0 goes to the powers, which are then all NaN or 0.
    After the product it would also hide a NaN in `v`.
    """
    if not isinstance(node.op, Contract) or len(node.operands) != 2 or uses[node.operands[0].source] != 1:
        return None
    shares, guarded = node.operands[0], False
    match shares.source:
        case Node(op=Map(name="where"), operands=(test, zero, inner)) if (
            zero.literal == 0 and test.source.op.name == "isnan" and uses[inner.source] == 2
        ) and test.source.operands[0].through(test.view) == inner:
            shares, guarded = inner.through(shares.view), True
    if shares.source.op != mul:
        return None
    powers, scale = (each.through(shares.view) for each in shares.source.operands)
    if scale.source.op != reciprocal or not is_softmax(powers, scale.source.operands[0].source):
        return None
    along = list(zip(node.op.axes(node, 0), scale.view.dims, strict=True))
    if any(digit.stride for axis, dim in along if axis is None for digit in dim):
        return None
    if guarded:
        total, cleaned = scale.source.operands[0], _zero_for_nan(powers.source.edge)
        summed = Node(
            total.source.op, (cleaned.through(total.source.operands[0].view),), total.source.shape, node.dtype
        )
        powers, scale = cleaned.through(powers.view), _share_of(Edge(summed, total.view)).through(scale.view)
    elif not all(never_negative(n - 1) for n, axis in zip(powers.shape, node.op.axes(node, 0)) if axis is None):
        scale = _share_of(scale.source.operands[0]).through(scale.view)  # A product of no terms is zero.
    still = View.strided(node.shape, [0] * len(node.shape)).dims
    scale = Edge(scale.source, View(tuple(dict(along).get(n, dim) for n, dim in enumerate(still)), scale.view.offset))
    product = Node(node.op, (powers, node.operands[1]), node.shape, node.dtype).edge
    return mul(scale, product) if guarded else mul(product, scale)  # The order of the stages is that of records.
