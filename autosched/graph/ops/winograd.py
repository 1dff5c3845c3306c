"""Winograd's F(m, 3): a 3×3 convolution in (m + 2)² multiplications for each m×m tile, in place of 9·m².

    Y = Aᵀ [ (G g Gᵀ) ⊙ (Bᵀ d B) ] A

It is Toom-Cook multiplication of polynomials, transposed: evaluate at m + 1 points and at infinity, multiply, and
interpolate. Each transform is two one-dimensional stages.

On bytes it is exact. The transformed operands fit 16 bits, and the denominators move from G to A, where a common
multiple makes them whole. The sums may wrap, as the result times that multiple's even part fits 32 bits.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autosched import te
from autosched.graph.ir import Node, NodeOp
from autosched.graph.ops.base import Product
from autosched.graph.ops.window import Window
from autosched.graph.stages import Expr, Reader, affine, compute, operand, padded, reduce_axes
from autosched.graph.view import Order, Shape
from autosched.te.dim import Size, hint, is_fixed
from autosched.te.dtype import INT16, INT32

# Pairs ±p leave the most zeros in the matrices, and short binary fractions keep A and B exact. For F(4, 3), points
# nearer to 1 than the usual ±1, ±2 give a quarter of the largest error in float32.
_POINTS = {2: (0, 1, -1), 4: (0, 0.625, -0.625, 1.5, -1.5), 6: (0, 1, -1, 2, -2, 0.5, -0.5)}
_WHOLE_POINTS = {2: (0, 1, -1), 4: (0, 1, -1, 2, -2)}
_MANY_WEIGHTS = 1 << 20
_FEWEST_CHANNELS = 16  # below this, the transforms cost more than the products save


@functools.cache
def matrices(tile: int, whole: bool = False) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Aᵀ, G and Bᵀ. Lagrange's denominators go into G, which is applied only once."""
    points = np.array((_WHOLE_POINTS if whole else _POINTS)[tile], float)

    def evaluation(coefficients: int) -> np.ndarray:
        return np.vstack([np.vander(points, coefficients, increasing=True), np.eye(coefficients)[-1]])

    others = [np.delete(points, n) for n in range(len(points))]
    denominators = np.array([*(np.prod(point - rest) for point, rest in zip(points, others, strict=True)), 1])
    basis = np.array([*(np.append(np.poly(rest)[::-1], 0) for rest in others), np.poly(points)[::-1]])
    if whole:
        return evaluation(tile).T * (_multiple(tile) // denominators), evaluation(3), basis
    return evaluation(tile).T + 0.0, evaluation(3) / denominators[:, None] + 0.0, basis + 0.0  # + 0.0 turns -0 into 0


def _multiple(tile: int) -> int:
    """Of the denominators, with whole points."""
    return math.factorial(tile)


def _even_part(tile: int) -> int:
    """Of the factor by which the integer method's result is too large."""
    return math.gcd(_multiple(tile) ** 2, 1 << 32)


@dataclass(frozen=True)
class Winograd(Product):
    """Has the operands and the result of `Conv`."""

    name = "winograd"
    tile: int
    before: tuple[Size, Size]

    def sum(self, x: Reader, weights: Reader, shape: Shape, order: Order) -> Reader:
        m, size = self.tile, self.tile + 2
        whole = not x.dtype.is_float
        types = (INT32, INT32, INT16) if whole else (x.dtype,) * 3
        a, g, b = map(te.table, matrices(m, whole), types, "AGB")
        (batch, groups, filters, *space), channels = shape, x.shape[2]
        rows, columns = (-(-extent // m) for extent in space)
        source = padded(
            x,
            (0, 0, 0, *self.before),
            (*x.shape[:3], rows * m + 2, columns * m + 2),
            te.const(0, x.dtype) if x.zero is None else x.zero,
            (0, 3, 4, 1, 2),
        )

        def stage(name: str, extents: Shape, terms: Size, term: Expr) -> Reader:
            [r] = reduce_axes([terms])
            return compute(extents, range(len(extents)), lambda *at: te.sum(term(r, *at), axis=r), name)

        # With many weights, all tiles are multiplied at once. On one axis they then leave one short register tile,
        # whatever their number, and not one in each row.
        flat = not is_fixed(rows * columns) and hint(size**2 * channels * filters) >= _MANY_WEIGHTS
        tiles = (batch * rows * columns, 1, 1, groups) if flat else (batch, rows, columns, groups)
        height, width = map(operand, (rows, columns))

        def read(r: Expr, j: Expr, n: Expr, y: Expr, z: Expr, k: Expr, c: Expr) -> Expr:
            if flat:
                n, y, z = n // width // height if batch != 1 else 0, n // width % height, n % width
            return source[n, k, c, affine((m, y), (1, r)), affine((m, z), (1, j))]

        def tile_at(n: Expr, y: Expr, z: Expr) -> tuple[Expr, ...]:
            return ((n * height + y) * width + z, 0, 0) if flat else (n, y, z)

        input_rows = stage(
            "input_rows",
            (size, size, *tiles, channels),
            size,
            lambda r, i, *rest: b[i, r] * read(r, *rest),
        )
        inputs = stage("input_tiles", input_rows.shape, size, lambda r, i, j, *rest: b[j, r] * input_rows[i, r, *rest])
        kernel_rows = stage(
            "kernel_rows", (size, 3, channels, groups, filters), 3, lambda r, i, *rest: g[i, r] * weights[r, *rest]
        )
        kernels = stage(
            "kernel_tiles",
            (size, size, channels, groups, filters),
            3,
            lambda r, i, j, *rest: g[j, r] * kernel_rows[i, r, *rest],
        )

        def factor(value: Expr) -> Expr:
            return value.astype(INT16).astype(INT32) if whole else value

        products = stage(
            "products",
            (size, size, *tiles, filters),
            channels,
            lambda c, i, j, n, y, z, k, f: factor(inputs[i, j, n, y, z, k, c]) * factor(kernels[i, j, c, k, f]),
        )
        output_rows = stage(
            "output_rows", (m, size, *tiles, filters), size, lambda r, i, *rest: a[i, r] * products[r, *rest]
        )
        [r] = reduce_axes([size])

        def element(n: Expr, k: Expr, f: Expr, y: Expr, z: Expr) -> Expr:
            return te.sum(a[z % m, r] * output_rows[y % m, r, *tile_at(n, y // m, z // m), k, f], axis=r)

        total, even = compute(shape, order, element, "conv"), _even_part(m)
        if not whole:
            return total
        inverse = np.array(pow(_multiple(m) ** 2 // even, -1, 1 << 32)).astype(INT32)
        return compute(shape, order, lambda *at: total[at] * inverse.item() // even, "unscaled")


def variants(node: Node, windows: Sequence[Window], largest_weight: int | None) -> dict[str, NodeOp]:
    """The tile sizes that need fewer multiplications than every smaller one. Larger tiles mean larger weights."""
    x, weights = node.operands[:2]
    if [(each.size, each.stride, each.dilation) for each in windows] != [(3, 1, 1)] * 2 or not weights.is_known:
        return {}
    if min(x.shape[2], node.shape[2]) < _FEWEST_CHANNELS or (x.dtype.is_float, x.dtype.bits > 8) == (False, True):
        return {}
    largest_sum = 9 * x.shape[2] * 255 * (largest_weight or 128)
    tiles = _POINTS if x.dtype.is_float else [m for m in _WHOLE_POINTS if hint(largest_sum) * _even_part(m) < 1 << 31]
    height, width = map(hint, node.shape[3:])
    found: dict[str, NodeOp] = {}
    fewest = 0.8 * 9 * height * width
    for tile in tiles:
        if (count := -(-height // tile) * -(-width // tile) * (tile + 2) ** 2) < fewest:
            op = Winograd(tile, (windows[0].before, windows[1].before), largest_weight=largest_weight)
            found[f"winograd{tile}"], fewest = op, count
    return found
