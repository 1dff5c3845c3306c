"""Transposed convolution, without multiplying by the zeros that a stride would insert.

With stride s, the output at s·q + p depends on every s-th tap only. So each phase p is an ordinary convolution with a
smaller kernel. The node's result is [batch, group, channel, q0, p0, q1, p1, ...], which is then merely reshaped.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from autosched import te
from autosched.graph.conditions import require, require_equal
from autosched.graph.ir import Edge, Node, constant
from autosched.graph.ops.base import add
from autosched.graph.ops.conv import GroupedProduct
from autosched.graph.ops.movement import pad, take
from autosched.graph.ops.window import Window, padded_for
from autosched.graph.stages import Expr, Reader, affine, compute, reduce_axes, reduced
from autosched.graph.view import Order, Shape
from autosched.te.dim import Size, clamped


class ConvTranspose(GroupedProduct):
    """The weights are [p0, tap0, p1, tap1, ..., input channel, group, output channel]."""

    name = "deconv"

    def sum(self, x: Reader, weights: Reader, shape: Shape, order: Order) -> Reader:
        sizes = weights.shape[1:-3:2]
        slides = [
            Window(int(size), before=size - 1 - each.before // each.stride) for each, size in zip(self.windows, sizes)
        ]
        counts = [count + bool(each.before % each.stride) for each, count in zip(self.windows, shape[3::2])]
        source = padded_for(x, slides, counts, te.const(0, x.dtype))
        *taps, channel = inner = reduce_axes([*sizes, x.shape[2]])

        def element(n: Expr, group: Expr, out: Expr, *at: Expr) -> Expr:
            place = map(_position, self.windows, at[::2], at[1::2], taps)
            kernel = [index for pair in zip(at[1::2], taps, strict=True) for index in pair]
            value = source[n, group, channel, *place]
            if tests := [test for each in zip(self.windows, at[1::2], taps) for test in _has_tap(*each)]:
                value = te.if_then_else(te.all(*tests), value, 0)  # The zero weight of a missing tap would keep a NaN.
            return reduced(te.sum, value * weights[*kernel, channel, group, out], inner)

        return compute(shape, order, element, self.name)

    def axes(self, node: Node, position: int) -> Sequence[int | None]:
        if position != 1:
            return super().axes(node, position)
        return (*(axis for phase in range(4, len(node.shape), 2) for axis in (phase, None)), None, 1, 2)

    def space(self, node: Node) -> Sequence[Size]:
        return [q * p for q, p in zip(node.shape[3::2], node.shape[4::2])]


def _position(along: Window, q: Expr, phase: Expr, tap: Expr) -> Expr:
    return affine((1, q), (1, _shift(along, phase)), (1, tap))


def _shift(along: Window, phase: Expr) -> Expr:
    """Later phases begin one input further on, unless the padding is a whole number of strides."""
    spare = along.before % along.stride
    return 0 if not spare else phase if along.stride == 2 else (phase + spare) // along.stride


def _offset(along: Window, phase: Expr, tap: Expr) -> Expr:
    """Where a phase's tap lies in the dilated kernel."""
    first = along.before % along.stride + (along.span - 1) // along.stride * along.stride
    return phase + first - along.stride * (_shift(along, phase) + tap)


def _has_tap(along: Window, phase: Expr, tap: Expr) -> list[Expr]:
    """The tests, where some can fail: a phase may have fewer taps than others, and dilation leaves holes."""
    offset = _offset(along, phase, tap)
    tests = [offset < along.span] if along.span % along.stride else []
    return [*tests, offset % along.dilation == 0] if along.dilation > 1 and along.size > 1 else tests


def conv_transpose(x: Edge, weights: Edge, bias: Edge | None, windows: Sequence[Window], groups: int) -> Edge:
    """`weights` are [channel, output channel in its group, *kernel]. A window's padding is cut from the result."""
    (batch, channels, *space), (rows, width, *kernel) = x.shape, weights.shape
    misfit = f"the weights do not fit the input, the kernel's shape and {groups} group(s)"
    require_equal(channels, rows, misfit)
    if groups < 1 or channels % groups or kernel != [each.size for each in windows]:
        raise ValueError(misfit)
    windows = [replace(each, before=int(each.before), after=int(each.after)) for each in windows]
    sizes = [
        (n - 1) * each.stride + each.span - each.before - each.after for each, n in zip(windows, space, strict=True)
    ]
    for size in sizes:
        require(size - 1, "the padding is larger than the result")
    sizes = list(map(clamped, sizes))
    weights = weights.reshape([groups, channels // groups, width, *kernel]).transpose([*range(3, x.rank + 1), 1, 0, 2])
    for axis, each in reversed(list(enumerate(windows))):
        weights = _by_phase(weights, axis, each)
    phases = [(-(-size // each.stride), each.stride) for each, size in zip(windows, sizes, strict=True)]
    shape = [batch, groups, width, *(extent for pair in phases for extent in pair)]
    result = ConvTranspose(tuple(windows)).apply(x.reshape([batch, groups, channels // groups, *space]), weights, shape)
    result = result.reshape([batch, groups * width, *(q * p for q, p in phases)])
    if bias:
        result = add(result, bias.reshape([groups * width, *[1] * len(space)]))
    for axis, size in enumerate(sizes, 2):
        result = result.slice(axis, 0, size)
    return result


def _by_phase(weights: Edge, axis: int, along: Window) -> Edge:
    """Replaces one dimension of the kernel by [phase, tap], with zeros where a phase has fewer taps."""
    offsets = _offset(along, np.arange(along.stride)[:, None], np.arange(-(-along.span // along.stride)))
    real = (offsets % along.dilation == 0) & (offsets < along.span)
    if not real.all():
        after = [int(dim == axis) for dim in range(weights.rank)]
        weights = pad(weights, [0] * weights.rank, after, "constant", constant(0, weights.dtype))
    return take(weights, constant(np.where(real, offsets // along.dilation, along.size)), axis)
