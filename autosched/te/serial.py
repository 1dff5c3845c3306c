"""Definitions as JSON. Nodes are listed once each, children first, and refer to each other by position."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

from autosched.errors import DefinitionError
from autosched.te import dim, ir
from autosched.te.dag import Buffer, Stage
from autosched.te.dim import Size, Symbol
from autosched.te.dtype import DTYPES, DType, named

_ROLES = ("input", "constant", "output", "temp", "table")


def _number(value: ir.Scalar) -> ir.Scalar | str:
    return value if math.isfinite(value) else str(value)  # JSON has no infinity


def encode_size(size: Size, symbols: Sequence[Symbol]) -> Any:
    """A number, or a list of terms: a coefficient, and factors that are a symbol's position or a function's call."""

    def factor(atom: dim.Atom) -> Any:
        if isinstance(atom, Symbol):
            return symbols.index(atom)
        return [atom.kind, *(encode_size(each, symbols) for each in atom.args)]

    if isinstance(size, int):
        return size
    return sorted(([c, *sorted(map(factor, monomial), key=str)] for monomial, c in size.terms), key=str)


def decode_size(data: Any, symbols: Sequence[Symbol]) -> Size:
    def factor(entry: Any) -> Size:
        if isinstance(entry, int):
            return symbols[entry].dim
        kind, a, b = entry
        return dim.FUNCTIONS[kind](decode_size(a, symbols), decode_size(b, symbols))

    if not isinstance(data, list):
        return _whole(data, -(1 << 62), 1 << 62)
    return sum(decode_size(c, ()) * dim.product(map(factor, factors)) for c, *factors in data)


def encode_range(symbol: Symbol) -> list[int | None]:
    return [symbol.least, None if symbol.most == math.inf else int(symbol.most)]


def decode_symbol(name: Any, hint: Any, least: Any, most: Any, lowest: int = 0) -> Symbol:
    return Symbol(str(name), _whole(hint, 0), _whole(least, lowest), math.inf if most is None else _whole(most, 0))


def encode(buffers: Sequence[Buffer], stages: Sequence[Stage], symbols: Sequence[Symbol]) -> dict[str, Any]:
    def sizes(own: Iterable[Size]) -> list[Any]:
        return [encode_size(each, symbols) for each in own]

    nodes: list[list[Any]] = []
    positions: dict[ir.Expr, int] = {}

    def refer(exprs: Iterable[ir.Expr]) -> list[int]:
        return [positions[expr] if expr in positions else add(expr) for expr in exprs]

    def add(root: ir.Expr) -> int:
        entry: list[Any]
        for node in ir.walk(root):
            match node:
                case _ if node in positions:
                    continue
                case ir.Const():
                    entry = ["const", _number(node.value), node.type]
                case ir.Axis():
                    entry = ["axis", node.name, encode_size(node.extent, symbols)]
                case ir.Extent():
                    entry = ["extent", encode_size(node.size, symbols)]
                case ir.Operand():
                    entry = ["operand", node.position, node.type]
                case ir.Load():
                    entry = ["load", node.buffer, refer(node.indices), node.type]
                case ir.Op():
                    entry = [node.kind, refer(node.args), node.type]
                case ir.Reduce():
                    entry = ["reduce", *map(refer, (node.sources, node.axes, node.combine, node.identity)), node.pick]
                case ir.Sweep():
                    entry = ["sweep", node.kind, refer(node.children)]
            positions[node] = len(nodes)
            nodes.append(entry)
        return positions[root]

    return {
        "buffers": [
            [b.name, sizes(b.shape), b.dtype, b.role, sizes(b.strides), [*map(_number, b.values)]] for b in buffers
        ],
        "stages": [[stage.name, refer(stage.axes), add(stage.body)] for stage in stages],
        "nodes": nodes,
        **({"ranges": list(map(encode_range, symbols))} if symbols else {}),
    }


def decode(data: Any) -> tuple[tuple[Buffer, ...], tuple[Stage, ...]]:
    try:
        nodes: list[ir.Expr] = []
        entries, named = data["nodes"], zip(data.get("symbols", ()), data.get("ranges", ()), strict=True)
        symbols = [decode_symbol(*name, *limits) for name, limits in named]
        for entry in entries:
            nodes.append(_node(entry, nodes, symbols))
        buffers = tuple(_buffer(*each, symbols) for each in zip(data["buffers"], data["labels"], strict=True))
        stages = tuple(Stage(_name(name), _pick(nodes, axes), nodes[body]) for name, axes, body in data["stages"])
        if not stages or len({buffer.name for buffer in buffers}) != len(buffers):
            raise ValueError("it has no stage, or two buffers of one name")
    except (LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise DefinitionError(f"A stored definition is damaged ({type(error).__name__}: {error}).") from None
    return buffers, stages


def _name(text: Any) -> str:
    if not re.fullmatch(r"[a-z][0-9]+", text):  # names reach generated code
        raise ValueError(f"{text!r} is not a canonical name")
    return str(text)


def _whole(number: Any, least: int, most: int = 1 << 48) -> int:
    if type(number) is not int or not least <= number <= most:
        raise ValueError(f"{number!r} is not a size")
    return number


def _size(data: Any, least: int, symbols: Sequence[Symbol]) -> Size:
    size = decode_size(data, symbols) if symbols else data
    return size if isinstance(size, dim.Dim) else _whole(size, least)


def _dtype(name: Any) -> DType:
    return named(DTYPES[DTYPES.index(name)])


def _const(value: Any, dtype: Any) -> ir.Const:
    return ir.const(float(value) if isinstance(value, str) else value, _dtype(dtype))


def _pick(nodes: list[ir.Expr], positions: Any) -> tuple[Any, ...]:
    return tuple(nodes[position] for position in positions)


def _buffer(entry: Any, label: Any, symbols: Sequence[Symbol]) -> Buffer:
    name, shape, dtype, role, strides, values = entry
    if len(shape) > ir.MAX_AXES or len(values) > ir.MAX_TABLE_ELEMENTS:
        raise ValueError(f"{name!r} is too large")
    shape = [_size(extent, 1, symbols) for extent in shape]
    if math.prod(filter(dim.is_fixed, shape)) > ir.MAX_ELEMENTS:
        raise ValueError(f"{name!r} has too many elements")
    return Buffer(
        _name(name),
        tuple(shape),
        _dtype(dtype),
        _ROLES[_ROLES.index(role)],
        tuple(_size(stride, 0, symbols) for stride in strides),
        str(label),
        tuple(_const(value, dtype).value for value in values),
    )


def _node(entry: Any, nodes: list[ir.Expr], symbols: Sequence[Symbol]) -> ir.Expr:
    match entry:
        case ["const", value, dtype]:
            return _const(value, dtype)
        case ["axis", name, extent]:
            return ir.Axis(_name(name), _size(extent, 1, symbols))
        case ["extent", size]:
            return ir.index(decode_size(size, symbols))
        case ["operand", position, dtype]:
            return ir.Operand(_whole(position, 0), _dtype(dtype))
        case ["load", buffer, indices, dtype]:
            return ir.Load(_name(buffer), _pick(nodes, indices), _dtype(dtype))
        case ["reduce", sources, axes, combine, identity, pick]:
            parts = [_pick(nodes, part) for part in (sources, axes, combine, identity)]
            return ir.Reduce(parts[0], parts[1], parts[2], parts[3], _whole(pick, 0))
        case ["sweep", str(kind), [first, *args]] if isinstance(reduction := nodes[first], ir.Reduce):
            return ir.Sweep(kind, reduction, _pick(nodes, args))
        case [kind, args, dtype] if ir.ARITY[kind] == len(args):
            return ir.Op(kind, _pick(nodes, args), _dtype(dtype))
    raise ValueError(f"{entry!r} is not a node")
