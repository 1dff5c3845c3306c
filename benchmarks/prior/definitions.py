"""Operators as users write them: each function gives the placeholders and outputs of a random one."""

from __future__ import annotations

from typing import Any

from autosched import te
from benchmarks.operators import convolutions
from benchmarks.operators.case import constant, padded
from benchmarks.prior.draw import Draw


def product(draw: Draw) -> list[te.Tensor]:
    """In any transposition, perhaps batched, and mostly of two inputs."""
    batch = draw.one_of(1, 1, 1, 4, 10)
    columns, terms = (draw.width(32, 1024 if batch == 1 else 192) for _ in range(2))
    rows = draw.rows(2 * batch * columns * terms, batch * (columns + terms))
    first, second, is_constant = draw.one_of(1, 1, -1), draw.one_of(1, -1), draw.chance(0.3)
    a, b = te.placeholder((batch, *(rows, terms)[::first])), te.placeholder((batch, *(terms, columns)[::second]))
    r = te.reduce_axis((0, terms))

    def element(n: Any, i: Any, j: Any) -> Any:
        return te.sum(a[(n, *(i, r)[::first])] * b[(n, *(r, j)[::second])], axis=r)

    return [a, b, te.compute((batch, rows, columns), element, attrs=constant(b) if is_constant else None)]


def written_convolution(draw: Draw) -> list[te.Tensor]:
    """With its padding as a stage, and no variants."""
    kernel, stride, ins, outs = draw.one_of(1, 3, 3, 3, 5), draw.one_of(1, 1, 2), draw.width(), draw.width(most=512)
    window = (kernel, stride, kernel // 2)
    if kernel > 1 and draw.chance(0.3):
        side = draw.side(2 * kernel**2 * ins / stride**2, 2 * ins)
        return convolutions.depthwise("", (side, ins, *window)).define()
    ins = draw.one_of(3, *[min(ins, 512)] * 6)
    side = draw.side(2 * kernel**2 * ins * outs / stride**2, ins + outs)
    return convolutions.convolution("", (side, ins, outs, *window), tail=draw.chance(0.3)).define()


def distances(draw: Draw) -> list[te.Tensor]:
    """Reuse as in a product, with other arithmetic."""
    columns, terms = draw.width(64), draw.one_of(4, 8, 24, 64, 96)
    rows = draw.rows(6 * columns * terms, columns)
    a, b, r = te.placeholder((rows, terms)), te.placeholder((columns, terms)), te.reduce_axis((0, terms))
    term = draw.one_of(
        lambda x, y: te.sum((x - y) * (x - y), axis=r),
        lambda x, y: te.max(te.abs(x - y), axis=r),
        lambda x, y: te.sum(te.min(x, y), axis=r),
        lambda x, y: te.sum(te.tanh(x * y), axis=r),
    )
    return [a, b, te.compute((rows, columns), lambda i, j: term(a[i, r], b[j, r]))]


def reduction(draw: Draw) -> list[te.Tensor]:
    """Over any of three axes."""
    middle, width = draw.one_of(3, 10, 24), draw.width()
    x = te.placeholder((draw.rows(0, middle * width), middle, width))
    summed = draw.one_of((0,), (1,), (2,), (2,), (0, 1), (1, 2), (0, 2), (0, 1, 2))
    axes = {n: te.reduce_axis((0, x.shape[n])) for n in summed}
    reducer, power = draw.one_of((te.sum, 1), (te.sum, 2), (te.max, 1))

    def element(*at: Any) -> Any:
        value = x[tuple(axes.get(n, at[n]) for n in range(3))]
        return reducer(value * value if power == 2 else value, axis=list(axes.values()))

    return [x, te.compute([1 if n in axes else size for n, size in enumerate(x.shape)], element)]


def elementwise(draw: Draw) -> list[te.Tensor]:
    width = draw.width(128, 4096)
    shape = (draw.rows(0, 4 * width), width)
    rows, columns = draw.one_of(shape, (1, width), (shape[0], 1))
    x, y = te.placeholder(shape), te.placeholder((rows, columns))
    function = draw.one_of(te.abs, te.abs, te.exp, te.tanh, te.sigmoid, te.erf, lambda v: te.log(te.abs(v) + 1.0))
    return [x, y, te.compute(shape, lambda i, j: function(x[i, j]) * y[i if rows > 1 else 0, j if columns > 1 else 0])]


def transpose(draw: Draw) -> list[te.Tensor]:
    middle, width = draw.one_of(1, 6, 16), draw.width()
    x = te.placeholder((draw.rows(0, 4 * middle * width), middle, width))
    order = draw.one_of((2, 1, 0), (1, 2, 0), (2, 0, 1), *[(1, 0, 2), (0, 2, 1)] * (middle > 1))
    return [x, te.compute([x.shape[n] for n in order], lambda *at: x[tuple(at[order.index(n)] for n in range(3))])]


def stencil(draw: Draw) -> list[te.Tensor]:
    """One or two steps on a plane, as a cross or as a box filter."""
    radius, steps, is_box = draw.one_of(1, 1, 2), draw.one_of(1, 1, 2), draw.chance(0.4)
    side = draw.rows(0, 5 * steps, 2)
    x, taps = te.placeholder((1, side, side)), range(2 * radius + 1)
    offsets = [(i, j) for i in taps for j in taps if is_box or radius in (i, j)]

    def step(grid: te.Tensor) -> te.Tensor:
        source = padded(grid, 2, radius)
        return te.compute(x.shape, lambda n, i, j: 0.1 * sum(source[n, i + a, j + b] for a, b in offsets))

    return [x, step(x) if steps == 1 else step(step(x))]
