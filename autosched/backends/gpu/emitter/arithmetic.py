"""The operations of `te` in C, with NumPy's meaning at the edges. The compilers are told to contract nothing."""

from functools import reduce

import numpy as np

from autosched.backends.gpu.emitter.writer import Value, Writer, c_type, constant
from autosched.target.dots import Dot
from autosched.te.dtype import BOOL, FLOAT32, DType
from autosched.te.grid import apply
from autosched.te.ir import INDEX
from autosched.te.ranges import limits

_SIGNS = {
    "add": "+", "sub": "-", "mul": "*", "div": "/", "lt": "<", "le": "<=", "eq": "==", "ne": "!=",
    "and": "&", "or": "|", "xor": "^",
}  # fmt: skip
_FUNCTIONS = {"abs": "fabs", "round": "rint", "power": "pow"}


def operate(writer: Writer, kind: str, dtype: DType, *args: Value) -> Value:
    a, b = args[0], args[-1]
    if kind == "select" and (a.known is not None or args[1] == b):
        return args[1] if a.known else b
    if kind in ("and", "or") and dtype == BOOL and (a.known, b.known) != (None, None):
        fixed, other = (a, b) if a.known is not None else (b, a)
        return other if fixed.known == (kind == "and") else fixed
    if all(each.known is not None for each in args):
        return constant(apply(kind, [np.array(each.known, each.dtype) for each in args], dtype).item(), dtype)
    if kind == "cast":
        return _cast(writer, a, dtype)
    if kind == "select":
        return writer.let(f"{a} ? {args[1]} : {b}", dtype, *args)
    text = _float(writer, kind, *args) if a.dtype.is_float else _integer(kind, *args)
    if kind in ("floordiv", "mod") and dtype == INDEX and min(a.range[0], b.range[0]) >= 0:
        return writer.let(text, dtype, *args, within=(0, a.range[1]))
    return writer.let(text, dtype, *args)


def _float(writer: Writer, kind: str, *args: Value) -> str:
    a, b = args[0], args[-1]
    one = constant(1, a.dtype)
    match kind:
        case _ if kind in _SIGNS:
            return f"{a} {_SIGNS[kind]} {b}"
        case "neg":
            return f"-{a}"
        case "min" | "max":
            a, b = (b, a) if b.known is not None else (a, b)
            is_nan = f" || {a} != {a}" * (a.known is None or a.known != a.known)
            return f"{a} {'<' if kind == 'min' else '>'} {b}{is_nan} ? {a} : {b}"
        case "sigmoid":
            small = writer.let(f"exp(-fabs({a}))", a.dtype, a)
            return f"({a} < 0 ? {small} : {one}) / ({one} + {small})"
        case "mod" | "floordiv":
            rest = writer.let(f"fmod({a}, {b})", a.dtype, a, b)
            wraps = f"({rest} != 0 && ({rest} < 0) != ({b} < 0))"
            if kind == "mod":
                return f"{wraps} ? {rest} + {b} : {rest}"
            return f"{b} == 0 ? {a} / {b} : rint(({a} - {rest}) / {b}) - {wraps}"
    return f"{_FUNCTIONS.get(kind, kind)}({', '.join(map(str, args))})"


def _integer(kind: str, *args: Value) -> str:
    """The line's type cuts the result to size. Unsigned arithmetic may wrap, and signed may not."""
    a, b = args[0], args[-1]
    is_signed, wrapping = a.dtype.kind == "int", "(u64)" if a.dtype.bits == 64 else "(u32)"
    match kind:
        case "add" | "sub" | "mul":
            return f"{wrapping}{a} {_SIGNS[kind]} {wrapping}{b}"
        case _ if kind in _SIGNS:
            return f"{a} {_SIGNS[kind]} {b}"
        case "min" | "max":
            return f"{a} {'<' if kind == 'min' else '>'} {b} ? {a} : {b}"
        case "not":
            return f"!{a}" if a.dtype == BOOL else f"~{a}"
        case "neg":
            return f"0 - {wrapping}{a}"
        case "abs":
            return f"{a} < 0 ? 0 - {wrapping}{a} : {wrapping}{a}" if is_signed else a.text
    assert kind in ("floordiv", "mod"), kind
    text = f"{a} {'%' if kind == 'mod' else '/'} {b}"
    if b.known == 0:
        return "0"
    if is_signed and (a.range[0] < 0 or b.range[0] < 0):
        wraps = f"({a} % {b} != 0 && ({a} < 0) != ({b} < 0))"
        text += f" + ({wraps} ? {b} : 0)" if kind == "mod" else f" - {wraps}"
        if b.range[0] < 0:
            text = f"{b} == -1 ? {'0' if kind == 'mod' else f'({c_type(a.dtype)})(0 - {wrapping}{a})'} : {text}"
    return text if b.range[0] > 0 else f"{b} == 0 ? 0 : {text}"


def _cast(writer: Writer, value: Value, dtype: DType) -> Value:
    source, kind = value.dtype, c_type(dtype)
    if source == dtype:
        return value
    if source.is_half:
        return _cast(writer, writer.let(f"from_{source}({value})", FLOAT32, value), dtype)
    if dtype.is_half:
        return writer.let(f"to_{dtype}({(wide := _cast(writer, value, FLOAT32))})", dtype, wide)
    if dtype == BOOL:
        return writer.let(f"{value} != 0", dtype, value)
    text = f"({kind}){value}"
    if source.is_float and not dtype.is_float:
        low, high = (f"{constant(float(each), source)} ? {constant(each, dtype)}" for each in limits(dtype))
        text = f"{value} != {value} ? 0 : {value} <= {low} : {value} >= {high} : {text}"
    return writer.let(text, dtype, value)


def plain_dot(writer: Writer, dot: Dot, dtype: DType, *words: Value) -> Value:
    """The twin of a dot instruction, for one thread."""

    def element(word: Value, name: str, number: int) -> Value:
        narrow = DType(name)
        return _cast(writer, writer.let(f"({c_type(narrow)})({word} >> {number * narrow.bits})", narrow, word), dtype)

    pairs = ([element(word, name, n) for word, name in zip(words, dot.operands)] for n in range(dot.terms))
    products = [operate(writer, "mul", dtype, *pair) for pair in pairs]
    return reduce(lambda a, b: operate(writer, "add", dtype, a, b), products)
