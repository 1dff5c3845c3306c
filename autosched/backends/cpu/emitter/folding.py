"""Constant folding, and operations on indices that stay symbolic. Only the rest becomes instructions."""

from typing import NamedTuple

import numpy as np

from autosched.backends.cpu.emitter.indexing import Condition, Index, Ranges
from autosched.backends.llvm.arithmetic import operate
from autosched.backends.llvm.ir import Value, const
from autosched.te import ir
from autosched.te.affine import divide
from autosched.te.dtype import BOOL, DType
from autosched.te.grid import apply

_LARGEST_INDEX = 1 << 62


class Known(NamedTuple):
    value: ir.Scalar
    dtype: DType
    literal: bool = False
    """From a table or a padding branch: as a zero factor, it removes its term."""

    @property
    def vanishes(self) -> bool:
        return self.literal and self.value == 0


Result = Index | Condition | Known | Value


def constant(value: ir.Scalar, dtype: DType, literal: bool = False) -> Known | Index:
    if dtype == ir.INDEX and abs(value) < _LARGEST_INDEX >> 8:
        return Index(int(value))
    return Known(value, dtype, literal)


def equals(result: Result, value: ir.Scalar) -> bool:
    if isinstance(result, Index):
        return result.is_known and result.offset == value
    return isinstance(result, Known) and result.value == value


def materialize(ranges: Ranges, result: Result) -> Value:
    match result:
        case Index():
            return ranges.value(result)
        case Condition():
            return ranges.truth(result)
        case Known():
            return const(result.value, result.dtype)
    return result


def fold_operation(ranges: Ranges, kind: str, args: list[Result], dtype: DType) -> Result:
    indices = [arg for arg in args if isinstance(arg, Index)]
    if len(indices) == len(args) and (result := _on_indices(ranges, kind, *indices)) is not None:
        return result
    args = [Known(arg.offset, ir.INDEX) if isinstance(arg, Index) and arg.is_known else arg for arg in args]
    known = [arg for arg in args if isinstance(arg, Known)]
    if len(known) == len(args):
        return constant(apply(kind, [np.array(arg.value, arg.dtype) for arg in known], dtype).item(), dtype)
    if dtype == BOOL and kind in ("and", "or"):
        a, b = args
        if known:
            return known[0] if bool(known[0].value) == (kind == "or") else b if a is known[0] else a
        if kind == "and" and isinstance(a, Condition) and isinstance(b, Condition):
            return Condition(tuple(dict.fromkeys(a.forms + b.forms)))
    if known and known[0].vanishes and (kind == "add" or (kind == "sub" and args[1] is known[0])):
        return args[args[0] is known[0]]
    return operate(ranges.fn, kind, [materialize(ranges, arg) for arg in args], dtype)


def _on_indices(ranges: Ranges, kind: str, a: Index, b: Index | None = None) -> Result | None:
    """None where the result is not worth keeping symbolic."""
    if b is None:
        return Index().plus(a, -1) if kind == "neg" else None
    match kind:
        case "add" | "sub":
            return a.plus(b, 1 if kind == "add" else -1)
        case "mul" if a.is_known or b.is_known:
            product = Index().plus(*((a, b.offset) if b.is_known else (b, a.offset)))
            return product if max(map(abs, ranges.bounds(product))) < _LARGEST_INDEX >> 8 else None
        case "mul" if not a.lane and not b.lane and _are_small(ranges, a, b):
            return ranges.product(a, b)
        case "floordiv" | "mod" if not (a.lane or b.lane or b.is_known) and _are_counts(ranges, a, b):
            divisor = ranges.fn.intrinsic("smax", ranges.value(b), const(1))
            value = ranges.fn.binary("udiv" if kind == "floordiv" else "urem", ranges.value(a), divisor)
            if ranges.bounds(b)[0] < 1 and kind == "floordiv":
                value = ranges.fn.select(ranges.fn.binary("icmp eq", ranges.value(b), const(0)), const(0), value)
            return ranges.assume(value, 0, ranges.bounds(a)[1])
        case "lt" | "le":
            outcome = ranges.at_least_zero(b.plus(a, -1).plus(Index(-(kind == "lt"))))
            return Known(outcome, BOOL) if isinstance(outcome, bool) else outcome
        case "min" | "max":
            low, high = ranges.bounds(b.plus(a, -1))
            if low >= 0 or high <= 0:
                return a if (low >= 0) == (kind == "min") else b
            if not a.lane and not b.lane:
                ends = map(min if kind == "min" else max, ranges.bounds(a), ranges.bounds(b))
                return ranges.assume(ranges.fn.intrinsic(f"s{kind}", ranges.value(a), ranges.value(b)), *ends)
        case "floordiv" | "mod" if b.is_known and b.offset > 0:
            return _divide(ranges, kind, a, b.offset)
    return None


def _are_small(ranges: Ranges, a: Index, b: Index) -> bool:
    return max(map(abs, ranges.bounds(a))) * max(map(abs, ranges.bounds(b))) < _LARGEST_INDEX >> 8


def _are_counts(ranges: Ranges, *indices: Index) -> bool:
    return all(low >= 0 and high < _LARGEST_INDEX for low, high in map(ranges.bounds, indices))


def _divide(ranges: Ranges, kind: str, dividend: Index, divisor: int) -> Index | None:
    whole = Index(0, divide(dividend.terms, divisor)[0], 0 if dividend.lane % divisor else dividend.lane // divisor)
    low, high = ranges.bounds(dividend.plus(whole, -divisor))
    if high - low >= _LARGEST_INDEX:
        return None
    whole = whole.plus(Index(int(low) // divisor))
    rest = dividend.plus(whole, -divisor)
    largest = int(high) // divisor - int(low) // divisor
    if largest == 0:
        return whole if kind == "floordiv" else rest
    if rest.lane:
        return None
    value = ranges.fn.binary("udiv" if kind == "floordiv" else "urem", ranges.value(rest), const(divisor))
    if kind == "mod":
        return ranges.assume(value, 0, divisor - 1)
    return whole.plus(ranges.assume(value, 0, largest))
