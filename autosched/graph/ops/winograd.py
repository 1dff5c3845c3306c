"""Winograd's F(m, 3): a 3×3 convolution in (m + 2)² multiplications for each m×m tile, in place of 9·m².

    Y = Aᵀ [ (G g Gᵀ) ⊙ (Bᵀ d B) ] A

It is Toom-Cook multiplication of polynomials, transposed: evaluate at m + 1 points and at infinity, multiply, and
interpolate. Each transform is two one-dimensional stages.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autosched import te
from autosched.graph.ir import Node, NodeOp
from autosched.graph.ops.base import Product
from autosched.graph.ops.window import Window
from autosched.graph.stages import Expr, Reader, affine, compute, padded, reduce_axes
from autosched.graph.view import Order, Shape
from autosched.te.dim import Size, hint

# Pairs ±p leave the most zeros in the matrices, and short binary fractions keep A and B exact. For F(4, 3), points
# nearer to 1 than the usual ±1, ±2 give a quarter of the largest error in float32.
_POINTS = {2: (0, 1, -1), 4: (0, 0.625, -0.625, 1.5, -1.5), 6: (0, 1, -1, 2, -2, 0.5, -0.5)}
_FEWEST_CHANNELS = 16  # below this, the transforms cost more than the products save


@functools.cache
def matrices(tile: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Aᵀ, G and Bᵀ. Lagrange's denominators go into G, which is applied only once."""
    points = np.array(_POINTS[tile], float)

    def evaluation(coefficients: int) -> np.ndarray:
        return np.vstack([np.vander(points, coefficients, increasing=True), np.eye(coefficients)[-1]])

    others = [np.delete(points, n) for n in range(len(points))]
    denominators = np.array([*(np.prod(point - rest) for point, rest in zip(points, others, strict=True)), 1])
    basis = np.array([*(np.append(np.poly(rest)[::-1], 0) for rest in others), np.poly(points)[::-1]])
    return evaluation(tile).T + 0.0, evaluation(3) / denominators[:, None] + 0.0, basis + 0.0  # + 0.0 turns -0 into 0


@dataclass(frozen=True)
class Winograd(Product):
    """Has the operands and the result of `Conv`."""

    name = "winograd"
    tile: int
    before: tuple[Size, Size]

    def sum(self, x: Reader, weights: Reader, shape: Shape, order: Order) -> Reader:
        m, size = self.tile, self.tile + 2
        a, g, b = (te.table(matrix, x.dtype, name) for matrix, name in zip(matrices(m), "AGB", strict=True))
        (batch, groups, filters, height, width), channels = shape, x.shape[2]
        rows, columns = -(-height // m), -(-width // m)
        source = padded(
            x,
            (0, 0, 0, *self.before),
            (*x.shape[:3], rows * m + 2, columns * m + 2),
            te.const(0, x.dtype),
            (0, 3, 4, 1, 2),
        )

        def stage(name: str, extents: Shape, terms: Size, term: Expr) -> Reader:
            [r] = reduce_axes([terms])
            return compute(extents, range(len(extents)), lambda *at: te.sum(term(r, *at), axis=r), name)

        tiles = (batch, rows, columns, groups)
        input_rows = stage(
            "input_rows",
            (size, size, *tiles, channels),
            size,
            lambda r, i, j, n, y, z, k, c: b[i, r] * source[n, k, c, affine((m, y), (1, r)), affine((m, z), (1, j))],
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
        products = stage(
            "products",
            (size, size, *tiles, filters),
            channels,
            lambda c, i, j, n, y, z, k, f: inputs[i, j, n, y, z, k, c] * kernels[i, j, c, k, f],
        )
        output_rows = stage(
            "output_rows", (m, size, *tiles, filters), size, lambda r, i, *rest: a[i, r] * products[r, *rest]
        )
        [r] = reduce_axes([size])

        def element(n: Expr, k: Expr, f: Expr, y: Expr, z: Expr) -> Expr:
            return te.sum(a[z % m, r] * output_rows[y % m, r, n, y // m, z // m, k, f], axis=r)

        return compute(shape, order, element, "conv")


def variants(node: Node, windows: Sequence[Window]) -> dict[str, NodeOp]:
    """The tile sizes that need fewer multiplications than every smaller one. Larger tiles mean larger weights."""
    x, weights = node.operands[:2]
    if [(each.size, each.stride, each.dilation) for each in windows] != [(3, 1, 1)] * 2 or not weights.is_known:
        return {}
    if min(x.shape[2], node.shape[2]) < _FEWEST_CHANNELS or not node.dtype.is_float:
        return {}
    height, width = map(hint, node.shape[3:])
    found: dict[str, NodeOp] = {}
    fewest = 0.8 * 9 * height * width
    for tile in _POINTS:
        if (count := -(-height // tile) * -(-width // tile) * (tile + 2) ** 2) < fewest:
            found[f"winograd{tile}"], fewest = Winograd(tile, (windows[0].before, windows[1].before)), count
    return found
