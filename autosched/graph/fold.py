"""Constant folding. It happens as nodes are made, because importing needs the values of shape arithmetic."""

from collections.abc import Sequence

import numpy as np

from autosched.graph.arguments import Arguments
from autosched.graph.ir import Node, Op, Value, constant
from autosched.graph.view import View
from autosched.te.evaluate import evaluate


def make(op: Op, operands: Sequence[Value], shape: Sequence[int], dtype: str) -> Value:
    """The result of `op`: a new node, or a constant if it can be known now."""
    if 0 in shape:
        return constant(np.empty(shape, dtype))
    node = Node(op, tuple(operands), tuple(shape), dtype)
    if not all(operand.is_constant for operand in operands):
        return node.value
    arguments, view = Arguments(), View.dense(node.shape)
    readers = [arguments.constant(operand, op.indexed_dims(n)) for n, operand in enumerate(operands)]
    definition = arguments.define(op.define(readers, node.shape, view.order), view)
    [result] = evaluate(definition, list(arguments.constants.values()))
    return constant(result.reshape(shape), dtype)
