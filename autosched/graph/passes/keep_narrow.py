"""Quantised and half-precision models, in whatever form they were written, with narrow weights and activations.

Importing spells every form as dequantise, compute in floats, quantise. These rules take the floats out again.
"""

from collections import Counter

import numpy as np

from autosched.graph.fold import make
from autosched.graph.ir import Edge, Graph, Node
from autosched.graph.ops.base import Concat, Contract, Product, add, mul, spread_over
from autosched.graph.ops.elementwise import cast, cast_to
from autosched.graph.ops.integer_product import Codes, integer_product
from autosched.graph.ops.pool import Pooling
from autosched.graph.ops.quantized import DEQUANTIZE, ENCODE, QUANTIZE, Unpack, parameter
from autosched.graph.passes.patterns import by_constant
from autosched.graph.passes.rewrite import graph_pass, rewrite
from autosched.graph.view import Shape
from autosched.te.dtype import FLOAT32, INT8, INT32, UINT8

_MODERATE = (1e-15, 1e15)  # Quotients of such scales do not overflow.


def keep_narrow(graph: Graph) -> Graph:
    if not any(node.op in (QUANTIZE, DEQUANTIZE) or node.edge.is_deferred for node in graph.nodes):
        return graph
    graph = _without_literal_scales(graph)
    graph = _move_codes(graph)
    graph = _without_signs(graph)
    graph = _narrow_products(graph)
    graph = _requantize(graph)
    return _fold_the_rest(graph)


def _codes_of(edge: Edge) -> Codes | None:
    return Codes(*(each.through(edge.view) for each in edge.source.operands)) if edge.source.op == DEQUANTIZE else None


def _single(edge: Edge) -> bool:
    return edge.is_constant and edge.compact.size == 1


def _spread(edge: Edge, shape: Shape) -> Edge:
    return spread_over(edge.compact.reshape([1] * max(len(shape), 1)), shape)


def _without_literal_scales(graph: Graph) -> Graph:
    """A dynamically quantised file multiplies its activations' scale by its weights' in a node like any other."""
    scales = {node.operands[2].source for node in graph.nodes if node.op == QUANTIZE}
    products = {user for scale in scales for user, _ in graph.users[scale] if user.op == mul and by_constant(user)}
    return rewrite(
        graph, lambda node, _: mul(*map(parameter, node.operands)), {x for x in products if x.edge.size == 1}
    )


@graph_pass
def _move_codes(node: Node, _: Counter[Node]) -> Edge | None:
    """Maxima and concatenations work on codes, and quantising undoes dequantising."""
    if isinstance(node.op, Pooling) and node.op.reducer == "max" and (x := _codes_of(node.operands[0])):
        if _single(x.zero) and _single(x.scale) and x.scale.compact.item() > 0:
            pooled = make(node.op, [x.codes], node.shape, x.codes.dtype)
            return DEQUANTIZE(pooled, _spread(x.zero, node.shape), _spread(x.scale, node.shape))
    elif node.op == QUANTIZE and all(map(_single, node.operands[1:])):
        return _quantized(*node.operands)
    return None


def _quantized(x: Edge, zero: Edge, scale: Edge) -> Edge:
    if (own := _codes_of(x)) and own.codes.dtype == zero.dtype and all(map(_single, own[1:])):
        if all(a.compact.item() == b.compact.item() for a, b in zip(own[1:], (zero, scale))):
            return own.codes
    elif isinstance(x.source.op, Concat) and x == x.source.edge:
        return make(x.source.op, [_quantized(each, zero, scale) for each in x.source.operands], x.shape, zero.dtype)
    return QUANTIZE(x, _spread(zero, x.shape), _spread(scale, x.shape))


def _without_signs(graph: Graph) -> Graph:
    """int8 codes that stay inside the network become uint8, which saturate cheaply and suit x86's instructions."""
    signed = {node for node in graph.nodes if node.dtype == INT8 and node not in graph.results}
    passing = {node for node in signed if isinstance(node.op, Pooling | Concat)}
    chosen = passing | {node for node in signed if node.op == QUANTIZE and node.operands[1].is_constant}

    def stays_inside(node: Node) -> bool:
        readers = all(
            user in chosen if user in passing else user.op == DEQUANTIZE and not at and user.operands[1].is_constant
            for user, at in graph.users[node]
        )
        return readers and (node not in passing or all(each.source in chosen for each in node.operands))

    while dropped := {node for node in chosen if not stays_inside(node)}:
        chosen -= dropped

    def rule(node: Node, _: Counter[Node]) -> Edge:
        if node.op not in (QUANTIZE, DEQUANTIZE):
            return Node(node.op, node.operands, node.shape, UINT8).edge
        x, zero, scale = node.operands
        return node.op(x, spread_over(np.asarray(zero.compact.view(UINT8) ^ 128), node.shape), scale)

    return rewrite(graph, rule, chosen | {user for node in chosen for user, _ in graph.users[node]})


@graph_pass
def _narrow_products(node: Node, uses: Counter[Node]) -> Edge | None:
    if node.op == add:
        return _with_whole_bias(node, uses)
    if not (isinstance(node.op, Product) and len(node.operands) == 2 and node.operands[1].is_deferred):
        return None
    x, weights = node.operands
    if weights.source.op == cast_to(FLOAT32) and (half := weights.source.operands[0].through(weights.view)).is_known:
        return node.op.apply(x, half, node.shape)
    if (codes := _codes_of(weights)) is None:
        return None
    return ((own := _codes_of(x)) and integer_product(node, own, codes)) or integer_product(node, x, codes)


def _with_whole_bias(node: Node, uses: Counter[Node]) -> Edge | None:
    """float(Σ) * s + b   →   float(Σ + b / s) * s, where b is a whole multiple of s, as a quantised bias is."""
    if not (outer := by_constant(node)) or (scaled := outer[0].source).op != mul or uses[scaled] != 1:
        return None
    if not (inner := by_constant(scaled)) or not (back := outer[0].view.inverse(scaled.shape)):
        return None
    total = inner[0].source.operands[0] if inner[0].source.op == cast_to(FLOAT32) else inner[0]
    product, shift = total.source, outer[1].through(back)
    has_bias = isinstance(product.op, Product) and len(product.operands) > 2
    if not has_bias or product.operands[0].dtype.is_float or total != product.edge:
        return None
    x, weights, bias, *rest = product.operands
    with np.errstate(all="ignore"):
        steps = shift.compact.astype(np.float64) / inner[1].compact
        whole = np.rint(steps) + bias.compact
    largest = 1 << (30 if bias.dtype == INT32 else 23)
    if (
        whole.size != bias.compact.size
        or not np.allclose(steps, np.rint(steps), 1e-6, 0)
        or np.abs(whole).max() > largest
    ):
        return None
    operands = (x, weights, spread_over(whole.astype(bias.dtype), product.shape), *rest)
    total = Node(product.op, operands, product.shape, product.dtype).edge
    return mul(cast(total, FLOAT32), inner[1]).through(outer[0].view)


@graph_pass
def _requantize(node: Node, uses: Counter[Node]) -> Edge | None:
    """A layer's result is multiplied by the reciprocal of its scale, which joins the scales before it if it can."""
    if node.op != QUANTIZE or not node.follows_layer or not node.operands[2].is_constant:
        return None
    x, zero, scale = node.operands
    if not _MODERATE[0] < np.abs(scale.compact).min() <= np.abs(scale.compact).max() < _MODERATE[1]:
        return None

    def divided(factor: Edge) -> Edge:
        return spread_over(np.asarray(factor.compact / scale.compact), node.shape)

    def absorbing(edge: Edge, depth: int) -> Edge | None:
        """The quotient, if it takes no further operation."""
        source, operands = edge.source, [each.through(edge.view) for each in edge.source.operands]
        if edge.is_constant:
            return divided(edge)
        if uses[source] > 1 or not depth:
            return None
        if source.op == mul and by_constant(source):
            return mul(*(divided(each) if each.is_constant else each for each in operands))
        if source.op == DEQUANTIZE and operands[2].is_constant:
            return DEQUANTIZE(*operands[:2], divided(operands[2]))
        terms = [term for each in operands if source.op == add and (term := absorbing(each, depth - 1))]
        return add(*terms) if len(terms) == 2 else None

    return ENCODE(absorbing(x, 2) or mul(x, spread_over(np.asarray(1 / scale.compact), node.shape)), zero)


def _fold_the_rest(graph: Graph) -> Graph:
    """Deferred weights that no product reads narrow are folded after all. Blocks stay, as a stage of their product."""
    deferred = {node for node in graph.nodes if node.edge.is_deferred}
    kept = {
        node for node in deferred if node.op == DEQUANTIZE and all(_is_weights(*each) for each in graph.users[node])
    }
    kept = {node for node in kept - graph.results if node.dtype.is_float}
    kept |= {node for node in deferred if isinstance(node.op, Unpack) and graph.users[node][0][0] in kept}
    readers = {
        user for node in deferred - kept for user, at in graph.users[node] if isinstance(user.op, Product) and at == 1
    }

    def rule(node: Node, _: Counter[Node]) -> Edge | None:
        if isinstance(node.op, Product) and len(node.operands) == 2:
            return node.op.apply(node.operands[0], node.operands[1], node.shape)
        return make(node.op, node.operands, node.shape, node.dtype)

    return rewrite(graph, rule, deferred - kept | readers)


def _is_weights(user: Node, position: int) -> bool:
    return isinstance(user.op, Contract) and position == 1 and not user.from_weights


@graph_pass
def widen_where_read(node: Node, _: Counter[Node]) -> Edge | None:
    """Each reader of codes gets a node of its own that dequantises them, so that no floats are stored in between."""

    def own(edge: Edge) -> Edge:
        source = edge.source
        if source.op != DEQUANTIZE and not edge.is_deferred:
            return edge
        operands = tuple(map(own, source.operands)) if edge.is_deferred else source.operands
        return Edge(Node(source.op, operands, source.shape, source.dtype), edge.view)

    operands = tuple(map(own, node.operands))
    return None if operands == node.operands else Node(node.op, operands, node.shape, node.dtype).edge
