"""What a model computes from its tensors' shapes, as formulas of the open sizes. With fixed ones it is folded."""

import functools
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from autosched.graph.conditions import distance
from autosched.graph.ir import Constant, Copy, Edge, Node, constant
from autosched.graph.ops.base import Concat, Map, ReduceOp
from autosched.graph.ops.elementwise import cast
from autosched.graph.ops.movement import Gather
from autosched.graph.ops.sizes import Formula, sizes
from autosched.graph.trace import current
from autosched.runtime.network.control import FARTHEST
from autosched.te.dim import Size, exact_quotient, is_fixed, is_positive, maximum, minimum, never_negative
from autosched.te.dtype import BOOL, INT64

_MOST_ELEMENTS, _DEEPEST = 64, 12
_LARGEST_DENOMINATOR = 1 << 12


class _Ratio(NamedTuple):
    """Floats are taken for exact fractions."""

    above: Size
    below: Size = 1


class _Opaque(Exception):
    pass


def known_sizes(edge: Edge) -> np.ndarray | None:
    """Its elements as objects, if each is a whole number that follows from the sizes."""
    ratios = _ratios(edge)
    whole = None if ratios is None else _each(lambda ratio: exact_quotient(*ratio), ratios)
    return None if whole is None or None in whole.flat else whole


def read_sizes(edge: Edge) -> np.ndarray:
    """The elements of a small tensor as whole numbers. A run reads those that do not follow from the sizes."""
    node, trace = edge.source, current()
    if edge.is_known:
        return _each(lambda number: max(-FARTHEST, min(int(number), FARTHEST)), edge.array)
    if (known := known_sizes(edge)) is not None:
        return known
    if _is_small(edge) and isinstance(node.op, Concat):
        return _through(np.concatenate(list(map(read_sizes, node.operands)), node.op.axis), edge)
    whole = node.edge if _is_small(edge) else edge
    if int(whole.size) > _MOST_ELEMENTS:
        raise ValueError(f"it takes {whole.size} numbers for a shape")
    numbers = np.array(trace.once(whole, lambda: trace.read(cast(whole, INT64))), object)
    return _through(numbers, edge) if _is_small(edge) else numbers.reshape(edge.shape)


def _is_small(edge: Edge) -> bool:
    node = edge.source
    return is_fixed(*edge.shape, *node.shape, edge.view.offset) and node.edge.size <= _MOST_ELEMENTS


def _through(elements: np.ndarray, edge: Edge) -> np.ndarray:
    """From its source's elements."""
    places = constant(np.arange(elements.size)).through(edge.view).array
    return elements.reshape(-1)[places.reshape(-1)].reshape(edge.shape)


def settled(edge: Edge) -> Edge:
    """The same values from a single node, or from a constant, if they follow from the sizes."""
    if edge.is_constant or (ratios := _ratios(edge)) is None:
        return edge
    if is_fixed(*(part for ratio in ratios.flat for part in ratio)):
        return constant(
            _each(lambda ratio: ratio.above if ratio.below == 1 else ratio.above / ratio.below, ratios), edge.dtype
        )
    whole = known_sizes(edge)
    return edge if whole is None else sizes(list(whole.flat), edge.dtype).reshape(edge.shape)


def _ratios(edge: Edge) -> np.ndarray | None:
    try:
        return _of_edge(edge)
    except _Opaque:
        return None


def _each(function: Callable[..., Any], *arrays: np.ndarray) -> np.ndarray:
    result = np.empty(arrays[0].shape, object)
    for at in np.ndindex(result.shape):
        result[at] = function(*(array[at] for array in arrays))
    return result


def _of_edge(edge: Edge) -> np.ndarray:
    node = edge.source
    if not is_fixed(*edge.shape) or edge.size > _MOST_ELEMENTS or node.depth > _DEEPEST:
        raise _Opaque
    if edge.is_constant:
        return _each(_of_number, edge.array)
    if not _is_small(edge) or isinstance(node.op, Constant):
        raise _Opaque
    return _through(_of_node(node), edge)


def _of_number(number: np.generic) -> _Ratio:
    if not np.isfinite(number):
        raise _Opaque
    return _Ratio(*as_fraction(number).as_integer_ratio())


def as_fraction(number: Any) -> Fraction:
    """Of a NumPy number. 0.7 means seven tenths."""
    exact = Fraction(number.item())
    short = exact.limit_denominator(_LARGEST_DENOMINATOR)
    return short if short != exact and type(number)(short) == number else exact


def _of_node(node: Node) -> np.ndarray:
    operands = [_of_edge(each) for each in node.operands]
    match node.op:
        case Formula(name="sizes", settings=(values,)):
            return _each(_Ratio, np.array(values, object))
        case Copy():
            return operands[0]
        case Concat(axis=axis):
            return np.concatenate(operands, axis)
        case Gather(along=along) if all(each.is_constant for each in node.operands[1:]):
            indices, places = (each.array for each in node.operands[1:]), np.indices(operands[1].shape)
            return np.asarray(
                operands[0][tuple(next(indices) if dim is None else places[dim] for dim in along)], object
            )
        case ReduceOp(name=name, labels=(labels,)):
            rows = operands[0].transpose(np.argsort(labels)).reshape(*node.shape, -1)
            combine = _MAPS[{"sum": "add", "product": "mul"}.get(name, name)]
            return functools.reduce(lambda a, b: _each(combine, a, b), (rows[..., n] for n in range(rows.shape[-1])))
        case Map(name="cast"):
            return (
                operands[0] if node.dtype.is_float else _each(_nonzero if node.dtype == BOOL else _truncated, *operands)
            )
        case Map(name=name) if name in _MAPS and (name not in ("and", "or", "not") or node.dtype == BOOL):
            return _each(_MAPS[name], *operands)
    raise _Opaque


def _quotient(a: _Ratio, b: _Ratio) -> _Ratio:
    if b.above == 0 or not (never_negative(b.above) or never_negative(-b.above)):
        raise _Opaque
    sign = 1 if never_negative(b.above) else -1
    return _Ratio(sign * a.above * b.below, sign * a.below * b.above)


def _truncated(a: _Ratio) -> _Ratio:
    return _Ratio(maximum(a.above, 0) // a.below - maximum(-a.above, 0) // a.below if a.below != 1 else a.above)


def _nonzero(a: _Ratio) -> _Ratio:
    return _Ratio(is_positive(distance(a.above, 0)))


def _on_numerators(function: Callable[[Size, Size], Size], is_test: bool = False) -> Callable[[_Ratio, _Ratio], _Ratio]:
    return lambda a, b: _Ratio(function(a.above * b.below, b.above * a.below), 1 if is_test else a.below * b.below)


def _where(test: _Ratio, a: _Ratio, b: _Ratio) -> _Ratio:
    return _on_numerators(lambda x, y: y + (x - y) * test.above)(a, b)


_MAPS: dict[str, Callable[..., _Ratio]] = {
    "add": _on_numerators(operator.add),
    "sub": _on_numerators(operator.sub),
    "min": _on_numerators(minimum),
    "and": _on_numerators(minimum),
    "max": _on_numerators(maximum),
    "or": _on_numerators(maximum),
    "mul": lambda a, b: _Ratio(a.above * b.above, a.below * b.below),
    "square": lambda a: _Ratio(a.above * a.above, a.below * a.below),
    "div": _quotient,
    "quotient": lambda a, b: _truncated(_quotient(a, b)),
    "mod": lambda a, b: _Ratio(
        a.above * b.below - operator.floordiv(*_quotient(a, b)) * b.above * a.below, a.below * b.below
    ),
    "neg": lambda a: _Ratio(-a.above, a.below),
    "abs": lambda a: _Ratio(distance(a.above, 0), a.below),
    "floor": lambda a: _Ratio(a.above // a.below),
    "ceil": lambda a: _Ratio(-(-a.above // a.below)),
    "not": lambda a: _Ratio(1 - a.above),
    "where": _where,
    "equal": _on_numerators(lambda a, b: 1 - is_positive(distance(a, b)), is_test=True),
    "less": _on_numerators(lambda a, b: is_positive(b - a), is_test=True),
    "less_equal": _on_numerators(lambda a, b: is_positive(b - a + 1), is_test=True),
    "greater": _on_numerators(lambda a, b: is_positive(a - b), is_test=True),
    "greaterorequal": _on_numerators(lambda a, b: is_positive(a - b + 1), is_test=True),
}
