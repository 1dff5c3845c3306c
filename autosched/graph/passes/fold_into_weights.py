"""Folding constant scales and shifts into the weights and bias of the layer before them."""

from collections import Counter

import numpy as np

from autosched.graph.ir import Edge, Node
from autosched.graph.ops.base import Product, add, mul, spread_over, sub
from autosched.graph.passes.patterns import by_constant, constant_factor
from autosched.graph.passes.rewrite import graph_pass


@graph_pass
@np.errstate(all="ignore")
def fold_into_weights(node: Node, uses: Counter[Node]) -> Edge | None:
    """(x @ w + b) * s + t   →   x @ (w * s) + (b * s + t), which is all there is to folding a batch norm."""
    match by_constant(node):
        case (Edge(source=Node(op=Product(), operands=(x, weights, bias)) as product) as result, c):
            axes = product.op.axes(product, 1)
        case _:
            return None
    if result != product.edge or uses[product] != 1:
        return None
    if any(extent > 1 and dim not in axes for dim, extent in enumerate(c.compact.shape)):
        return None
    if node.op in (add, sub):
        shift = bias.compact + c.compact if node.op == add else bias.compact - c.compact
    elif weights.dtype == node.dtype and (factor := constant_factor(node, c)) is not None:
        along = factor.transpose([*(dim for dim in axes if dim is not None), *set(range(factor.ndim)) - set(axes)])
        scaled = weights.array * along.reshape([1 if dim is None else factor.shape[dim] for dim in axes])
        if _leaves_range(weights.array, scaled):
            return None
        weights = spread_over(scaled, weights.shape)
        shift = bias.compact * c.compact if node.op == mul else bias.compact / c.compact
    else:
        return None
    if (np.isinf(shift) & np.isfinite(bias.compact) & np.isfinite(c.compact)).any():
        return None
    return Node(product.op, (x, weights, spread_over(shift, node.shape)), node.shape, node.dtype).edge


def _leaves_range(weights: np.ndarray, scaled: np.ndarray) -> bool:
    """Whether scaling overflows, or loses even the largest weight's digits. Dead channels underflow in any network."""
    limits, (before, after) = np.finfo(weights.dtype), (max(each.max(), -each.min()) for each in (weights, scaled))
    return bool(after > limits.max or after < min(before, limits.tiny / limits.eps))
