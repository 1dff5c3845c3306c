"""Absorbing reshapes and transposes: each operator gets loops in which all its operands are plainly indexed."""

import itertools
from collections import Counter

from autosched.graph.ir import Edge, Kind, Node
from autosched.graph.ops.base import Contract, Loops, Map
from autosched.graph.passes.rewrite import graph_pass
from autosched.graph.view import View
from autosched.te.dim import Size, exact_quotient, hint, product


@graph_pass
def align(node: Node, _: Counter[Node]) -> Edge | None:
    return _sink_view(node) or _split_loops(node)


def _sink_view(node: Node) -> Edge | None:
    """relu(reshape(x) + b)   →   reshape(relu(x + reshape⁻¹(b))), which can be part of the task that computes x."""
    if not isinstance(node.op, Map):
        return None
    whole = [
        (each, back)
        for each in node.operands
        if each.source.op.kind is not Kind.LEAF and (back := each.view.inverse(each.source.shape))
    ]
    if not whole:
        return None
    lead, back = max(whole, key=lambda pair: pair[0].source.depth)
    operands = []
    for each in node.operands:
        view = each.view.compose(back)
        if view is None or not view.is_plain:
            return None
        operands.append(Edge(each.source, view))
    if lead == lead.source.edge:
        return None
    return Node(node.op, tuple(operands), lead.source.shape, node.dtype).edge.through(lead.view)


def _split_loops(node: Node) -> Edge | None:
    """y[i] = f(x[i // 64, i % 64])   →   y[h, d] = f(x[h, d]), and y is reshaped."""
    if not isinstance(node.op, Loops):
        return None
    labels, rank = node.op.loops(node), len(node.shape)
    cuts: dict[int, set[Size]] = {dim: {1, extent} for dim, extent in enumerate(node.shape)}
    for own, operand in zip(labels, node.operands, strict=True):
        for dim, label in enumerate(own):
            # A product's sum stays one loop: the layout of what it reads is chosen to suit it.
            if isinstance(node.op, Contract) and label >= rank and len(operand.view.dims[dim]) > 1:
                cuts.setdefault(label, {1, operand.shape[dim]})
            else:
                cuts.setdefault(label, set()).update(_cuts(operand, dim))
    whole = {label: x.shape[dim] for own, x in zip(labels, node.operands) for dim, label in enumerate(own)}
    whole |= enumerate(node.shape)
    parts = {label: _parts(cuts[label], whole[label]) for label in sorted(cuts)}
    if all(len(extents) == 1 for extents in parts.values()):
        return None
    counter = itertools.count()
    renamed = {label: [next(counter) for _ in extents] for label, extents in parts.items()}
    operands = tuple(
        operand.reshape([extent for label in own for extent in parts[label]])
        for own, operand in zip(labels, node.operands, strict=True)
    )
    op = node.op.with_loops(tuple(tuple(new for label in own for new in renamed[label]) for own in labels))
    shape = tuple(extent for dim in range(rank) for extent in parts[dim])
    return Node(op, operands, shape, node.dtype).edge.reshape(node.shape)


def _cuts(operand: Edge, dim: int) -> set[Size]:
    """The sizes of the inner parts of a dimension: its digits, and those of the source's dimensions that it spans."""
    digits = operand.view.dims[dim]
    borders = [] if operand.source.op.kind is Kind.LEAF else View.dense(operand.source.shape).strides
    cuts = {operand.shape[dim], 1}
    for place, (extent, stride) in enumerate(digits):
        inner = product(digit.extent for digit in digits[place + 1 :])
        spanned = [count for border in borders if hint(stride) > 0 and (count := exact_quotient(border, stride))]
        cuts |= {inner, *(inner * count for count in spanned if exact_quotient(extent, count))}
    return cuts


def _parts(cuts: set[Size], extent: Size) -> list[Size]:
    rising = sorted(cuts, key=lambda cut: (cut == extent, cut != 1, hint(cut)))
    parts = [exact_quotient(high, low) for low, high in itertools.pairwise(rising)][::-1]
    return [part for part in parts if part] if parts and all(parts) else [extent]
