"""Lines of C, each of which names one value. Equal expressions in one scope get one name."""

from __future__ import annotations

import itertools
import math
from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from autosched.te import ir
from autosched.te.affine import UNBOUNDED, Interval
from autosched.te.dtype import BOOL, FLOAT32, DType

INT_LIMIT = 1 << 31


@dataclass(frozen=True, slots=True)
class Value:
    text: str
    dtype: DType
    known: ir.Scalar | None = None
    range: Interval = UNBOUNDED
    """Of an index. Where it fits, the C type is `int`."""
    mutable: bool = False
    """An element of a thread's array, which a later statement may change."""

    def __str__(self) -> str:
        return self.text


def c_type(dtype: DType) -> str:
    """The prelude's name for it. Half floats are their bits."""
    return "u16" if dtype.is_half else "u8" if dtype == BOOL else f"{dtype[0]}{dtype.bits}"


def is_narrow(interval: Interval) -> bool:
    return max(map(abs, interval)) < INT_LIMIT


def integer_literal(number: int) -> str:
    if number < 0:
        return f"({number + 1} - 1)" if number <= -INT_LIMIT else f"({number})"
    return f"{number}u" if number >> 63 else str(number)


def constant(value: ir.Scalar, dtype: DType) -> Value:
    if dtype.is_half:
        return Value(str(np.array(value, dtype).view(np.uint16)), dtype, value)
    if not dtype.is_float:
        text = integer_literal(int(value))
        plain = dtype.bits < 32 or (dtype.kind == "int" and abs(value) < INT_LIMIT)
        return Value(text if plain else f"(({c_type(dtype)}){text})", dtype, value, (value, value))
    if math.isfinite(value):
        text = f"{np.float32(value)!s}f" if dtype == FLOAT32 else repr(float(value))
    else:
        text = "-" * (value < 0) + f"({c_type(dtype)}){'NAN' if math.isnan(value) else 'INFINITY'}"
    return Value(f"({text})" if text[0] in "-(" else text, dtype, value)


class Writer:
    def __init__(self) -> None:
        self.lines: list[Any] = []
        """Texts, and whatever gives one once its statement is complete."""
        self.indent = "  "
        self._named: ChainMap[str, Value] = ChainMap()
        self._numbers = itertools.count()

    def name(self, prefix: str = "v") -> str:
        return f"{prefix}{next(self._numbers)}"

    def line(self, text: str) -> None:
        self.lines.append(self.indent + text)

    def let(self, text: str, dtype: DType, *operands: Value, within: Interval = UNBOUNDED) -> Value:
        kind = "int" if is_narrow(within) else "bool" if dtype == BOOL else c_type(dtype)
        if (key := f"{kind} {text}") in self._named:
            found = self._named[key]
            return found if found.dtype == dtype else Value(found.text, dtype)
        value = Value(self.name(), dtype, None, within)
        self.line(f"const {kind} {value} = {text};")
        if not any(each.mutable for each in operands):
            self._named[key] = value
        return value

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        self.line(f"{head} {{")
        self.indent, self._named = self.indent + "  ", self._named.new_child()
        yield
        self.indent, self._named = self.indent[:-2], self._named.parents
        self.line("}")
