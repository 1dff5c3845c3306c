"""Patterns that several passes look for."""

import numpy as np

from autosched.graph.ir import Edge, Node
from autosched.graph.ops.base import Contract, ReduceOp, add, div, is_shifted_exp, mul, sub
from autosched.graph.ops.movement import Gather
from autosched.graph.view import View


def by_constant(node: Node) -> tuple[Edge, Edge] | None:
    """`x` and `c` of a floating-point `x + c`, `x - c`, `x * c` or `x / c`."""
    if node.op not in (add, sub, mul, div) or not node.dtype.is_float:
        return None
    x, c = node.operands
    if x.is_constant and node.op in (add, mul):
        x, c = c, x
    return (x, c) if c.is_constant else None


def constant_factor(node: Node, c: Edge) -> np.ndarray | None:
    """What a multiplication or division by `c` multiplies by, if it is safe to apply that elsewhere."""
    with np.errstate(all="ignore"):
        factor = c.compact if node.op == mul else 1 / c.compact
    normal = (np.abs(factor) >= np.finfo(node.dtype).tiny) | (node.op == mul)
    return factor if node.op in (mul, div) and (np.isfinite(factor) & normal).all() else None


def weights_by_row(node: Node) -> Edge | None:
    """`w` of `x @ w.T + bias`, where that is a matrix."""
    rank = len(node.shape)
    is_plain = node.op == Contract(((*range(rank - 1), rank), (rank, rank - 1))) and len(node.operands) == 3
    return node.operands[1].transpose([1, 0]) if is_plain else None


def table_of(node: Node) -> Edge | None:
    """The constant matrix whose rows it looks up."""
    if not isinstance(node.op, Gather) or node.op.along != (None, len(node.shape) - 1):
        return None
    table, indices = node.operands
    return table if table.is_known and table.shape[1] == node.shape[-1] and not indices.view.strides[-1] else None


def is_softmax(powers: Edge, total: Node) -> bool:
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
