"""Constant folding. It happens as nodes are made, because importing needs the values of shape arithmetic."""

import math
from collections.abc import Sequence

from autosched.errors import AutoschedError
from autosched.graph.arguments import Arguments
from autosched.graph.ir import Edge, Node, NodeOp, constant, filled
from autosched.graph.view import View
from autosched.te.dim import Size, clamped, is_fixed
from autosched.te.dtype import DType
from autosched.te.evaluate import evaluate

MOST_ELEMENTS = 1 << 31


class TooLarge(AutoschedError):
    """A constant is too large to fold. The message is a noun phrase, for a sentence that names the node."""


def checked_shape(shape: Sequence[Size]) -> list[int]:
    """Check a constant before it is computed: a small model can describe one that no machine could hold."""
    if math.prod(map(int, shape)) > MOST_ELEMENTS:
        raise TooLarge(f"a constant of more than {MOST_ELEMENTS} elements")
    return list(map(int, shape))


def make(op: NodeOp, operands: Sequence[Edge], shape: Sequence[Size], dtype: DType) -> Edge:
    """The result of `op`: a new node, or a constant if it can be known now."""
    if 0 in shape:
        return filled(0, shape, dtype)
    node = Node(op, tuple(operands), tuple(map(clamped, shape)), dtype)
    if not (all(operand.is_known for operand in operands) and is_fixed(*shape)):
        return node.edge
    arguments, view = Arguments(), View.dense(checked_shape(shape))
    readers = [arguments.constant(operand, op.indexed_dims(n)) for n, operand in enumerate(operands)]
    definition = arguments.define(op.define(readers, node.shape, view.order), view)
    if definition.symbols:
        return node.edge
    [result] = evaluate(definition, list(arguments.constants.values()))
    return constant(result.reshape(shape), dtype)
