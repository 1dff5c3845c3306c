"""Moving multiplications and divisions to where there are fewer of them."""

from collections import Counter

import numpy as np

from autosched import te
from autosched.graph.ir import Edge, Graph, Node, constant
from autosched.graph.ops.base import (
    Contract,
    Map,
    Product,
    ReduceOp,
    add,
    averaged,
    div,
    is_shifted_exp,
    mul,
    reciprocal,
    spread_over,
    sqrt,
    sub,
)
from autosched.graph.passes.rewrite import rewrite
from autosched.graph.sensitivity import has_learned_weights, seen_by_jumps
from autosched.graph.view import View

_FARTHEST_SCALE = 64  # that may move across a sum, whose range it changes by as much
_PINNED_MUL, _PINNED_DIV = Map("mul", lambda a, b: a * b), Map("div", lambda a, b: a / b)
"""No pass takes them for `mul` and `div`."""
_zero_for_nan = Map("where", lambda x: te.if_then_else(te.isnan(x), 0, x), smooth=True)
_share_of = Map("reciprocal", lambda total: 1 / te.if_then_else(total < 1, 1, total), smooth=True)


def pin_roundings(graph: Graph) -> Graph:
    """Keep a scale where it is, and a division a division, if a jump can see it: 549 * (1 / 9) may be under 61."""

    def must_stay(node: Node) -> bool:
        if node.op == mul and _by_constant(node):
            while pair := _by_constant(node):
                node = pair[0].source
            return not has_learned_weights(node)
        return node.op in (div, averaged) and (node.operands[1].is_constant or node.operands[1].source.op == sqrt)

    def pinned(node: Node, _: Counter[Node]) -> Edge:
        return Node(_PINNED_MUL if node.op == mul else _PINNED_DIV, node.operands, node.shape, node.dtype).value

    def unpinned_average(node: Node, _: Counter[Node]) -> Edge | None:
        return mul(node.operands[0], reciprocal(node.operands[1])) if node.op == averaged else None

    return rewrite(rewrite(graph, pinned, set(filter(must_stay, seen_by_jumps(graph)))), unpinned_average)


def _by_constant(node: Node) -> tuple[Edge, Edge] | None:
    """`x` and `c` of a floating-point `x + c`, `x - c`, `x * c` or `x / c`."""
    if node.op not in (add, sub, mul, div) or not node.dtype.is_float:
        return None
    x, c = node.operands
    if x.is_constant and node.op in (add, mul):
        x, c = c, x
    return (x, c) if c.is_constant else None


def _factor(node: Node, c: Edge) -> np.ndarray | None:
    """What a multiplication or division by `c` multiplies by, if it is safe to apply that elsewhere."""
    with np.errstate(all="ignore"):
        factor = c.compact if node.op == mul else 1 / c.compact
    normal = (np.abs(factor) >= np.finfo(node.dtype).tiny) | (node.op == mul)
    return factor if node.op in (mul, div) and (np.isfinite(factor) & normal).all() else None


def _is_moderate(scale: float) -> bool:
    return 1 / _FARTHEST_SCALE <= abs(scale) <= _FARTHEST_SCALE


def scale_after_products(node: Node, _: Counter[Node]) -> Edge | None:
    """(s * q) @ (t * k)   →   (s * t) * (q @ k), where the scaling is part of the product's task."""
    if not isinstance(node.op, Contract) or len(node.operands) != 2:
        return None
    operands, scale, literal = list(node.operands), 1.0, True
    for position, operand in enumerate(node.operands):
        match _by_constant(operand.source):
            case (x, c) if c.compact.size == 1 and (factor := _factor(operand.source, c)) is not None:
                if _is_moderate(factor.item()) and _is_moderate(scale * factor.item()):
                    literal &= c.literal is not None
                    operands[position], scale = x.through(operand.view), scale * factor.item()
    if tuple(operands) == node.operands:
        return None
    factors = spread_over(np.full([1] * max(len(node.shape), 1), scale, node.dtype), node.shape)
    return mul(Node(node.op, tuple(operands), node.shape, node.dtype).value, scale if literal else factors)


@np.errstate(all="ignore")
def fold_into_weights(node: Node, uses: Counter[Node]) -> Edge | None:
    """(x @ w + b) * s + t   →   x @ (w * s) + (b * s + t), which is all there is to folding a batch norm."""
    match _by_constant(node):
        case (Edge(source=Node(op=Product(), operands=(x, weights, bias)) as product) as result, c):
            axes = product.op.axes(product, 1)
        case _:
            return None
    if result != product.value or uses[product] != 1:
        return None
    if any(extent > 1 and dim not in axes for dim, extent in enumerate(c.compact.shape)):
        return None
    if node.op in (add, sub):
        shift = bias.compact + c.compact if node.op == add else bias.compact - c.compact
    elif (factor := _factor(node, c)) is not None:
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
    return Node(product.op, (x, weights, spread_over(shift, node.shape)), node.shape, node.dtype).value


def _leaves_range(weights: np.ndarray, scaled: np.ndarray) -> bool:
    """Whether scaling overflows, or loses even the largest weight's digits. Dead channels underflow in any network."""
    limits, (before, after) = np.finfo(weights.dtype), (max(each.max(), -each.min()) for each in (weights, scaled))
    return bool(after > limits.max or after < min(before, limits.tiny / limits.eps))


def multiply_by_reciprocals(node: Node, _: Counter[Node]) -> Edge | None:
    """x / d   →   x * (1 / d), only where x or d already carries rounding errors and 1 / d cannot overflow."""
    if node.op != div:
        return None
    x, d = node.operands
    if d.literal and isinstance(x.source.op, Product) and (factor := _factor(node, d)) is not None:
        return mul(x, constant(factor.item(), node.dtype))
    source = d.source
    if d.size > source.value.size and (source.op == sqrt or _is_softmax(x, source)):
        return mul(x, reciprocal(source.value).through(d.view))
    return None


def _is_softmax(powers: Edge, total: Node) -> bool:
    """Whether each sum has a term of 1: it runs over the elements whose maximum was subtracted."""
    if not (isinstance(total.op, ReduceOp) and total.op.name == "sum"):
        return False
    terms = total.operands[0]
    if terms.source is not powers.source or not is_shifted_exp(terms.source):
        return False
    difference = terms.source.operands[0].through(terms.view)
    if difference.source.op != sub:
        return False
    x, shift = (each.through(difference.view) for each in difference.source.operands)
    top, strides = shift.source, View.dense(total.shape).strides
    along = View.strided(terms.shape, [0 if axis is None else strides[axis] for axis in total.op.axes(total, 0)])
    return top.op == ReduceOp("max", total.op.labels) and top.operands == (x,) and shift.view == along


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
    if scale.source.op != reciprocal or not _is_softmax(powers, scale.source.operands[0].source):
        return None
    along = list(zip(node.op.axes(node, 0), scale.view.dims, strict=True))
    if any(digit.stride for axis, dim in along if axis is None for digit in dim):
        return None
    if guarded:
        total, cleaned = scale.source.operands[0], _zero_for_nan(powers.source.value)
        summed = Node(
            total.source.op, (cleaned.through(total.source.operands[0].view),), total.source.shape, node.dtype
        )
        powers, scale = cleaned.through(powers.view), _share_of(Edge(summed, total.view)).through(scale.view)
    still = View.strided(node.shape, [0] * len(node.shape)).dims
    scale = Edge(scale.source, View(tuple(dict(along).get(n, dim) for n, dim in enumerate(still)), scale.view.offset))
    product = Node(node.op, (powers, node.operands[1]), node.shape, node.dtype).value
    return mul(scale, product) if guarded else mul(product, scale)  # The order of the stages is that of records.
