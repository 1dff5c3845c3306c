"""Convolution in any number of dimensions.

Channels are split into groups throughout: the input is [batch, group, channel, *space], and so is the result. The
weights are [*kernel, input channel, group, output channel]. Dimensions of one element cost nothing.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from autosched import te
from autosched.graph.conditions import require_equal
from autosched.graph.ir import Edge, Node, NodeOp, times
from autosched.graph.ops import window, winograd
from autosched.graph.ops.base import Product
from autosched.graph.ops.movement import Pad
from autosched.graph.ops.window import Window, padded_for
from autosched.graph.stages import Expr, Reader, compute, reduce_axes, reduced
from autosched.graph.view import Order, Shape
from autosched.te.dim import Size


@dataclass(frozen=True)
class GroupedProduct(Product):
    """What a convolution and a transposed one share: both read and store channels last."""

    windows: tuple[Window, ...]

    def own_order(self, node: Node) -> Order:
        return (0, *range(3, len(node.shape)), 1, 2)

    def reading_order(self, node: Node, position: int) -> Order:
        return super().reading_order(node, position) if position else (0, *range(3, node.operands[0].rank), 1, 2)

    def describe(self, node: Node) -> str:
        (_, groups, before, *_), after = node.operands[0].shape, node.shape[2]
        channels = f"{times([groups * before])}→{times([groups * after])}" + f" g{groups}" * (groups > 1)
        if groups > 1 and before == after == 1:
            channels = f"dw{groups}"
        return f"{self.name} {window.describe(self.windows)} {channels} {times((node.shape[0], *self.space(node)))}"

    def space(self, node: Node) -> Sequence[Size]:
        """The result's spatial extents."""
        return node.shape[3:]


class Conv(GroupedProduct):
    name = "conv"

    def sum(self, x: Reader, weights: Reader, shape: Shape, order: Order) -> Reader:
        source = padded_for(x, self.windows, shape[3:], te.const(0, x.dtype) if x.zero is None else x.zero)
        *taps, channel = inner = reduce_axes(weights.shape[:-2])

        def element(n: Expr, group: Expr, out: Expr, *at: Expr) -> Expr:
            place = map(Window.position, self.windows, at, taps)
            return reduced(te.sum, source[n, group, channel, *place] * weights[*taps, channel, group, out], inner)

        return compute(shape, order, element, self.name)

    def variants(self, node: Node) -> Mapping[str, NodeOp]:
        return winograd.variants(node, self.windows, self.largest_weight)

    def axes(self, node: Node, position: int) -> Sequence[int | None]:
        return (*[None] * (len(self.windows) + 1), 1, 2) if position == 1 else range(len(node.shape))


def conv(x: Edge, weights: Edge, windows: Sequence[Window], groups: int) -> Edge:
    """`x` is [batch, channel, *space] and `weights` [output channel, channel in its group, *kernel]."""
    x, windows = _without_zero_padding(x, windows)
    (batch, channels, *space), (filters, width, *kernel) = x.shape, weights.shape
    misfit = f"the weights do not fit the input, the kernel's shape and {groups} group(s)"
    if groups < 1 or filters % groups or kernel != [each.size for each in windows]:
        raise ValueError(misfit)
    require_equal(channels, width * groups, misfit)
    counts = [each.count(extent) for each, extent in zip(windows, space, strict=True)]
    grouped = weights.reshape([groups, filters // groups, width, *kernel]).transpose([*range(3, x.rank + 1), 2, 0, 1])
    # The padding at the end is implied by the result's shape.
    op = Conv(tuple(dataclasses.replace(each, after=0) for each in windows))
    result = op.apply(x.reshape([batch, groups, width, *space]), grouped, [batch, groups, filters // groups, *counts])
    return result.reshape([batch, filters, *counts])


def _without_zero_padding(x: Edge, windows: Sequence[Window]) -> tuple[Edge, Sequence[Window]]:
    """Takes over the padding of a `Pad` before it, as models from TensorFlow have."""
    match x.source:
        case Node(op=Pad(before=(0, 0, *before)), operands=(inner, fill)) if (
            fill.literal == 0 and x == x.source.edge and inner.shape[:2] == x.shape[:2]
        ):
            return inner, [
                dataclasses.replace(each, before=each.before + start, after=each.after + outer - extent - start)
                for each, start, outer, extent in zip(windows, before, x.shape[2:], inner.shape[2:], strict=True)
            ]
    return x, windows
