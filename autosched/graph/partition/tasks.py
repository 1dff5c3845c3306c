"""From a group of nodes to its task."""

from collections.abc import Callable, Collection, Mapping

import numpy as np

from autosched.graph.arguments import Arguments
from autosched.graph.ir import Edge, Kind, Node, NodeOp
from autosched.graph.ops.base import Product
from autosched.graph.partition.describe import describe
from autosched.graph.partition.fusion import Group
from autosched.graph.partition.variants import is_float_product, with_fast_products
from autosched.graph.plan import Call, Placement
from autosched.graph.stages import Reader
from autosched.graph.view import View
from autosched.task import Task
from autosched.te.definition import Definition
from autosched.te.dim import is_fixed


def make_call(
    group: Group,
    read: Callable[[Node, int], Placement],
    result: Placement,
    layouts: Mapping[Node, View],
    fast: Collection[Node],
    known: dict[tuple[str, ...], Task],
) -> Call:
    """`read` says where an operand from outside the group lies, and `fast` which nodes may use their variants.

    Equal tasks are one object, kept in `known`.
    """
    arguments = Arguments()
    args: list[Placement | np.ndarray] = []
    outside: dict[tuple[Node, int], Reader] = {}
    for node in group:
        for position, operand in enumerate(node.operands):
            checked = node.op.indexed_dims(position)
            if operand.is_constant and is_fixed(*(operand.shape[dim] for dim in checked)):
                outside[node, position] = arguments.constant(operand, checked)
                args += [arguments.constants[tensor] for tensor in arguments.tensors[len(args) :]]
            elif operand.source not in group:
                placement = read(node, position)
                address = placement.allocation, placement.byte_offset
                outside[node, position] = arguments.in_memory(address, placement.view, operand.dtype, checked)
                args += [placement] * (len(arguments.tensors) - len(args))

    *_, last_layer = 0, *(n for n, node in enumerate(group) if node.op.kind is Kind.HEAVY)

    def definition(substitutes: Mapping[Node, NodeOp]) -> Definition:
        stages: dict[Node, Reader] = {}
        for n, node in enumerate(group):
            operands = [
                outside.get((node, position)) or _through_view(stages[operand.source], operand)
                for position, operand in enumerate(node.operands)
            ]
            order = (result.view if n >= last_layer and node.shape == group[-1].shape else layouts[node]).order
            stages[node] = substitutes.get(node, node.op).define(operands, node.shape, order)
            assert stages[node].dtype == node.dtype, "memory is sized by the node's type"
        return arguments.define(stages[group[-1]], result.view)

    direct = definition({})
    variants = {name: {node: op} for node in group if node in fast for name, op in node.op.variants(node).items()}
    layers = [node for node in group if isinstance(node.op, Product) and node.operands[1].is_known]
    is_fast = bool(layers) and all(node in fast and is_float_product(node) for node in layers)
    if (key := (direct.key, str(is_fast), *variants)) not in known:
        others = {name: definition(each) for name, each in variants.items()}
        known[key] = Task(direct, with_fast_products(direct, others) if is_fast else others, describe(group))
    return Call(known[key], (*args, result), direct.symbols)


def _through_view(stage: Reader, edge: Edge) -> Reader:
    axes = edge.view.axes(stage.shape)
    assert axes is not None
    moving = [axis for dim in stage.order if (axis := axes[dim]) is not None]
    order = (*(dim for dim in range(edge.rank) if dim not in moving), *moving)
    return Reader(edge.shape, edge.dtype, order, lambda at: stage[[0 if dim is None else at[dim] for dim in axes]])
