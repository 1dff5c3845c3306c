"""`precision=`: narrowing the products of a float model."""

import functools
from collections import Counter
from collections.abc import Callable

import numpy as np

from autosched.errors import ArgumentError
from autosched.graph.ir import Edge, Graph, Kind, Node, constant
from autosched.graph.ops.base import Contract, Product, add, mul, reciprocal, spread_over
from autosched.graph.ops.block_product import block_product
from autosched.graph.ops.conv import Conv
from autosched.graph.ops.elementwise import absolute, cast, cast_to, maximum
from autosched.graph.ops.integer_product import SAFE_WEIGHT, Codes, integer_product
from autosched.graph.ops.quantized import ENCODE, dequantize_blocks, take_rows
from autosched.graph.ops.reductions import reduce
from autosched.graph.passes.align import align
from autosched.graph.passes.patterns import table_of, weights_by_row
from autosched.graph.passes.rewrite import rewrite
from autosched.te.dtype import BFLOAT16, FLOAT32, INT8, INT16, UINT8

PRECISIONS = ("bfloat16", "int8", "int4")
_FEWEST_TERMS = 32  # Shorter sums lose accuracy and gain no time, as depthwise ones do.
_BLOCK = 32
_REACHES = np.array([0, -0.5, 0.5, 1], FLOAT32)  # by how many codes a block's extreme may fall short of the last
_AT_ONCE = 1024  # blocks, which stay in the cache
_DEAD = 2.0**-30  # of the largest scale. A dead channel's own would make denormal products, which are slow.
_TINY = float(np.finfo(FLOAT32).tiny)


def lower_precision(graph: Graph, precision: str | None, has_state: bool = False) -> Graph:
    """With state, errors feed back. So 8 bits come in blocks too, and the last layers are a step finer."""
    if precision is None:
        return graph
    if precision not in PRECISIONS:
        raise ArgumentError(f"precision must be one of {', '.join(PRECISIONS)}, or None; not {precision!r}.")
    rounded, by_row = functools.cache(_rounded), functools.cache(_by_row)  # once for all the layers that read a tensor
    layers = {node: rows for node in graph.nodes if _is_narrowed(node) and (rows := weights_by_row(node))}
    last = _last_layers(graph) if has_state else set()
    finer = {rows for node, rows in layers.items() if node in last}
    bits = {rows: 4 if precision == "int4" and rows not in finer else 8 for rows in layers.values()}

    @functools.cache
    def narrowed(rows: Edge) -> Edge | None:
        """Once for a product and for the lookups in the same matrix."""
        if precision == "bfloat16":
            return constant(rows.array, BFLOAT16)
        fits = (precision == "int4" or has_state) and rows.shape[1] % _BLOCK == 0 and rows.shape[0] != 1
        return _in_blocks(rows.array, 1, bits[rows]) if fits and np.isfinite(rows.array).all() else None

    def rule(node: Node, _: Counter[Node]) -> Edge | None:
        lookup = node.operands[0] if node.op == cast_to(FLOAT32) else node.edge
        if node.dtype == FLOAT32 and (table := table_of(lookup.source)) in bits and (narrow := narrowed(table)):
            indices = lookup.source.operands[1].slice(len(lookup.source.shape) - 1, 0, 1)
            return cast(take_rows(narrow, indices.reshape(indices.shape[:-1])), FLOAT32).through(lookup.view)
        if not _is_narrowed(node):
            return None
        x, weights, bias = node.operands
        narrow = narrowed(rows) if (rows := weights_by_row(node)) in bits else None
        if precision == "bfloat16":
            narrow = narrow.transpose([1, 0]) if narrow else spread_over(weights.array.astype(BFLOAT16), weights.shape)
            return Node(node.op, (rounded(x), narrow, bias), node.shape, FLOAT32).edge
        if narrow and (total := block_product(x, narrow, INT16 if precision == "int8" and rows in finer else INT8)):
            return add(total, bias)
        if not isinstance(node.op, Contract | Conv) or not np.isfinite(values := weights.array.astype(FLOAT32)).all():
            return None
        total = _in_four_bits(node, values) if precision == "int4" else _in_eight_bits(node, values, by_row)
        return total and add(total, bias)

    return align(rewrite(graph, rule))


def _is_narrowed(node: Node) -> bool:
    if not isinstance(node.op, Product) or len(node.operands) != 3 or node.dtype != FLOAT32:
        return False
    x, weights, bias = node.operands
    is_depthwise = isinstance(node.op, Conv) and x.shape[2] == 1
    return weights.dtype.is_float and not is_depthwise and weights.size >= _FEWEST_TERMS * bias.compact.size


def _last_layers(graph: Graph) -> set[Node]:
    """The nodes that no layer follows."""
    last: set[Node] = set()
    for node in reversed(graph.nodes):
        if all(user in last and user.op.kind is not Kind.HEAVY for user, _ in graph.users[node]):
            last.add(node)
    return last


def _rounded(x: Edge) -> Edge:
    whole = x.source.edge
    return cast(whole, BFLOAT16).through(x.view) if x.size == whole.size else cast(x, BFLOAT16)


def _summed_dims(node: Node, position: int) -> tuple[int, ...]:
    return tuple(dim for dim, axis in enumerate(node.op.axes(node, position)) if axis is None)


def _by_row(x: Edge, dims: tuple[int, ...]) -> Codes:
    """Each row's largest magnitude becomes 127, about a zero point of 128. An infinite one keeps its sign."""
    scale, zero = maximum(mul(reduce("max", absolute(x), dims), 1 / 127), _TINY), constant(128, UINT8)
    codes = ENCODE(mul(x, maximum(reciprocal(scale), _TINY)), zero)
    return Codes(codes, zero.broadcast(x.shape), scale.broadcast(x.shape))


def _by_channel(node: Node, weights: np.ndarray, largest: int) -> Codes:
    scale = np.abs(weights).max(_summed_dims(node, 1), keepdims=True) / largest
    scale = np.maximum(scale, max(scale.max() * _DEAD, _TINY))
    parts = np.rint(weights / scale).astype(INT8), np.zeros([1] * weights.ndim, INT8), scale
    return Codes(*(spread_over(each, weights.shape) for each in parts))


def _in_eight_bits(node: Node, weights: np.ndarray, by_row: Callable[[Edge, tuple[int, ...]], Codes]) -> Edge | None:
    """A convolution's row is a whole image. With a bit less in the weights, every CPU's fastest way is exact."""
    x = node.operands[0]
    dims = _summed_dims(node, 0) if isinstance(node.op, Contract) else tuple(range(1, x.rank))
    return integer_product(node, by_row(x, dims), _by_channel(node, weights, SAFE_WEIGHT))


def _in_four_bits(node: Node, weights: np.ndarray) -> Edge | None:
    """With float activations. A convolution, or a sum that is no whole number of blocks, gets 8 bits."""
    axis = max((dim for dim in _summed_dims(node, 1) if weights.shape[dim] % _BLOCK == 0), default=None)
    if not isinstance(node.op, Contract) or axis is None:
        return integer_product(node, node.operands[0], _by_channel(node, weights, 127))
    return Node(node.op, (node.operands[0], _in_blocks(weights, axis, 4)), node.shape, FLOAT32).edge


def _in_blocks(weights: np.ndarray, axis: int, bits: int) -> Edge:
    rows = np.moveaxis(weights, axis, -1)
    codes, scale = quantized_blocks(rows.reshape(-1, _BLOCK), bits)
    codes, scale = (np.moveaxis(each.reshape(*rows.shape[:-1], -1), -1, axis) for each in (codes, scale))
    return dequantize_blocks(codes, np.full([1] * weights.ndim, 1 << bits - 1, UINT8), scale, axis, bits)


def quantized_blocks(blocks: np.ndarray, bits: int) -> tuple[np.ndarray, np.ndarray]:
    """Codes about the middle of their range, and a scale for each row.

    A row's extreme goes to the end of the range that has one code more, or nearby: wherever the error is least.
    """
    middle = 1 << bits - 1
    codes, scales = np.empty(blocks.shape, UINT8), np.empty(len(blocks), BFLOAT16)
    for rows in (slice(first, first + _AT_ONCE) for first in range(0, len(blocks), _AT_ONCE)):
        values = blocks[rows].T.astype(FLOAT32, order="C")
        high, low = values.max(0), values.min(0)
        extreme = np.where(high > -low, high, low)
        tried = (extreme / (_REACHES - middle)[:, None]).astype(BFLOAT16).astype(FLOAT32)
        exact = values / np.where(tried == 0, 1, tried)[:, None]
        whole = np.rint(exact).clip(-middle, middle - 1)
        exact -= whole
        steps = np.abs(tried / np.where(extreme == 0, 1, extreme))
        errors = np.einsum("tkb,tkb->tb", exact, exact) * np.square(steps)
        errors[exact.max(1) * steps > 1 / middle] = np.inf  # The other end, with a code less, is cut by a step at most.
        best, every = errors.argmin(0), np.arange(len(extreme))
        codes[rows], scales[rows] = (whole + middle).astype(UINT8)[best, :, every], tried[best, every]
    return codes, scales
