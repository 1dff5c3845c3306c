"""Moving a scalar factor from the operands of a matrix product to its result."""

from collections import Counter

import numpy as np

from autosched.graph.ir import Edge, Node
from autosched.graph.ops.base import Contract, mul, spread_over
from autosched.graph.passes.patterns import by_constant, constant_factor
from autosched.graph.passes.rewrite import graph_pass

_FARTHEST_SCALE = 64  # that may move across a sum, whose range it changes by as much


@graph_pass
def scale_after_products(node: Node, _: Counter[Node]) -> Edge | None:
    """(s * q) @ (t * k)   →   (s * t) * (q @ k), where the scaling is part of the product's task."""
    if not isinstance(node.op, Contract) or len(node.operands) != 2:
        return None
    operands, scale, literal = list(node.operands), 1.0, True
    for position, operand in enumerate(node.operands):
        match by_constant(operand.source):
            case (x, c) if c.compact.size == 1 and (factor := constant_factor(operand.source, c)) is not None:
                if _is_moderate(factor.item()) and _is_moderate(scale * factor.item()):
                    literal &= c.literal is not None
                    operands[position], scale = x.through(operand.view), scale * factor.item()
    if tuple(operands) == node.operands:
        return None
    factors = spread_over(np.full([1] * max(len(node.shape), 1), scale, node.dtype), node.shape)
    return mul(Node(node.op, tuple(operands), node.shape, node.dtype).edge, scale if literal else factors)


def _is_moderate(scale: float) -> bool:
    return 1 / _FARTHEST_SCALE <= abs(scale) <= _FARTHEST_SCALE
