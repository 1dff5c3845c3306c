"""Finding the nodes whose rounding errors could change more than the last digits of an output."""

import functools
from collections.abc import Callable

import numpy as np

from autosched import te
from autosched.graph.ir import Graph, Node
from autosched.graph.ops.base import Map, Product
from autosched.graph.ops.defined import Defined
from autosched.te import ir
from autosched.te.dtype import DType

_STEEP = ("sqrt", "log", "power")
_SAMPLED_WEIGHTS = 4096
_FEWEST_LEARNED_VALUES = 8
_SHORT_BITS = 12


def feeding_jumps(graph: Graph, hides: Callable[[Node], bool]) -> set[Node]:
    """The nodes that reach a comparison or a rounding to whole numbers, other than through one that `hides` them."""
    return _feeding(graph, _discontinuous, hides)


def feeding_singularities(graph: Graph, hides: Callable[[Node], bool]) -> set[Node]:
    """The nodes that reach a root, a logarithm or a quotient, other than through one that `hides` them."""
    return _feeding(graph, _singular, hides)


def has_learned_weights(node: Node) -> bool:
    """Whether a product's weights have many values of many digits. A box or Sobel filter's sums can be exact."""
    if not isinstance(node.op, Product) or not node.operands[1].is_known or not node.dtype.is_float:
        return False
    weights = node.operands[1].array
    sizes = np.abs(weights.flat[:: weights.size // _SAMPLED_WEIGHTS | 1].astype(node.dtype))
    with np.errstate(all="ignore"):
        steps = np.ldexp(sizes, _SHORT_BITS - np.frexp(sizes.max())[1])
        return len(np.unique(sizes[steps % 1 > 0])) >= _FEWEST_LEARNED_VALUES


def _feeding(
    graph: Graph, is_sensitive: Callable[[ir.Op, frozenset[str]], bool], hides: Callable[[Node], bool]
) -> set[Node]:
    seen: set[Node] = set()
    for node in reversed(graph.nodes):
        if node in seen and not hides(node):
            seen.update(operand.source for operand in node.operands)
        elif isinstance(node.op, Map) and not node.op.smooth:
            types = tuple((operand.dtype, operand.is_constant) for operand in node.operands)
            seen.update(node.operands[n].source for n in _sensitive_operands(node.op, types, is_sensitive))
        elif isinstance(node.op, Defined):
            formulas = (each for stage in node.op.definition.stages for each in ir.walk(stage.body))
            if any(isinstance(each, ir.Op) and is_sensitive(each, frozenset()) for each in formulas):
                seen.update(operand.source for operand in node.operands)
    return seen


@functools.lru_cache(maxsize=1024)
def _sensitive_operands(
    op: Map, types: tuple[tuple[DType, bool], ...], is_sensitive: Callable[[ir.Op, frozenset[str]], bool]
) -> list[int]:
    """`types` are the operands', each with whether it is constant."""
    operands = [te.placeholder((), dtype) for dtype, _ in types]
    constants = frozenset(each.uid for each, (_, is_constant) in zip(operands, types, strict=True) if is_constant)
    nodes = ir.walk(op.function(*(each[()] for each in operands)).expr)
    found = [each for each in nodes if isinstance(each, ir.Op) and is_sensitive(each, constants)]
    read = {load.buffer for each in found for load in ir.loads(each)}
    return [n for n, each in enumerate(operands) if each.uid in read]


def _discontinuous(op: ir.Op, _: frozenset[str]) -> bool:
    return ir.jumps(op)


def _singular(op: ir.Op, constants: frozenset[str]) -> bool:
    return op.kind in _STEEP or (op.kind == "div" and any(x.buffer not in constants for x in ir.loads(op.args[1])))
