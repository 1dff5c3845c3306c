"""Moving multiplications and divisions to where there are fewer of them."""

from collections import Counter

import numpy as np

from autosched.graph.ir import Node, Value, constant
from autosched.graph.ops import (
    Contract,
    Map,
    Product,
    Reduce,
    add,
    div,
    is_shifted_exp,
    mul,
    reciprocal,
    spread_over,
    sqrt,
    sub,
)
from autosched.graph.view import View


def _by_constant(node: Node) -> tuple[Value, Value] | None:
    """`x` and `c` of a floating-point `x + c`, `x - c`, `x * c` or `x / c`."""
    if node.op not in (add, sub, mul, div) or not node.dtype.startswith("float"):
        return None
    x, c = node.operands
    if x.is_constant and node.op in (add, mul):
        x, c = c, x
    return (x, c) if c.is_constant else None


def _factor(node: Node, c: Value) -> np.ndarray | None:
    """What a multiplication or division by `c` multiplies by, if it is safe to apply that elsewhere."""
    with np.errstate(all="ignore"):
        factor = c.compact if node.op == mul else 1 / c.compact
    return factor if node.op in (mul, div) and np.isfinite(factor).all() else None


def scale_after_products(node: Node, _: Counter[Node]) -> Value | None:
    """(s * q) @ (t * k)   →   (s * t) * (q @ k), where the scaling is part of the product's task."""
    if not isinstance(node.op, Contract) or len(node.operands) != 2:
        return None
    operands, scale, literal = list(node.operands), 1.0, True
    for position, operand in enumerate(node.operands):
        match _by_constant(operand.source):
            case (x, c) if c.compact.size == 1 and (factor := _factor(operand.source, c)) is not None:
                literal &= c.literal is not None
                operands[position], scale = x.through(operand.view), scale * factor.item()
    if tuple(operands) == node.operands:
        return None
    factors = spread_over(np.full([1] * max(len(node.shape), 1), scale, node.dtype), node.shape)
    return mul(Node(node.op, tuple(operands), node.shape, node.dtype).value, scale if literal else factors)


def fold_into_weights(node: Node, uses: Counter[Node]) -> Value | None:
    """(x @ w + b) * s + t   →   x @ (w * s) + (b * s + t), which is all there is to folding a batch norm."""
    match _by_constant(node):
        case (Value(source=Node(op=Product(), operands=(x, weights, bias)) as product) as result, c):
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
        weights, shift = spread_over(scaled, weights.shape), bias.compact * factor
    else:
        return None
    return Node(product.op, (x, weights, spread_over(shift, node.shape)), node.shape, node.dtype).value


def multiply_by_reciprocals(node: Node, _: Counter[Node]) -> Value | None:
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


def _is_softmax(powers: Value, total: Node) -> bool:
    """Whether each sum has a term of 1: it runs over the elements whose maximum was subtracted."""
    if not (isinstance(total.op, Reduce) and total.op.name == "sum"):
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
    return top.op == Reduce("max", total.op.labels) and top.operands == (x,) and shift.view == along


def normalize_after_products(node: Node, uses: Counter[Node]) -> Value | None:
    """softmax(s) @ v   →   (exp(s - max(s)) @ v) / sum, which spares a pass over the scores, the largest tensor here.

    A guard that turns the shares of a fully masked row from NaN to 0 moves along: they are NaN just if their sum is.
    """
    if not isinstance(node.op, Contract) or len(node.operands) != 2 or uses[node.operands[0].source] != 1:
        return None
    shares, guard = node.operands[0], None
    match shares.source:
        case Node(op=Map(name="where") as where, operands=(test, zero, inner)) if (
            zero.literal == 0 and test.source.op.name == "isnan" and uses[inner.source] == 2
        ) and test.source.operands[0].through(test.view) == inner:
            shares, guard = inner.through(shares.view), (where, test.source.op)
    if shares.source.op != mul:
        return None
    powers, scale = (each.through(shares.view) for each in shares.source.operands)
    if scale.source.op != reciprocal or not _is_softmax(powers, scale.source.operands[0].source):
        return None
    along = list(zip(node.op.axes(node, 0), scale.view.dims, strict=True))
    if any(digit.stride for axis, dim in along if axis is None for digit in dim):
        return None
    still = View.strided(node.shape, [0] * len(node.shape)).dims
    scale = Value(scale.source, View(tuple(dict(along).get(n, dim) for n, dim in enumerate(still)), scale.view.offset))
    result = mul(Node(node.op, (powers, node.operands[1]), node.shape, node.dtype).value, scale)
    if guard and isinstance(isnan := guard[1], Map):
        return guard[0](isnan(scale), 0, result)
    return result
