"""Element types."""

from __future__ import annotations

import functools
import importlib
import re


class DType(str):
    """A kind and a width. It is a string, NumPy's name for the type, so NumPy, JSON and users' code accept it."""

    __slots__ = ()

    @property
    def kind(self) -> str:
        """One of "float", "bfloat", "int" and "uint"; or else the whole name, such as "bool"."""
        return _parsed(self)[0]

    @property
    def bits(self) -> int:
        """In memory."""
        return _parsed(self)[1]

    @property
    def itemsize(self) -> int:
        return self.bits // 8

    @property
    def is_float(self) -> bool:
        return self.kind in ("float", "bfloat")

    @property
    def is_half(self) -> bool:
        """Such floats are only stored. Arithmetic on them is in float32."""
        return self.is_float and self.bits == 16

    @property
    def is_integer(self) -> bool:
        return self.kind in ("int", "uint")


def named(name: str) -> DType:
    """NumPy learns the name "bfloat16" from a package that takes most of a second to load, so only when it is met."""
    if name == "bfloat16":
        importlib.import_module("ml_dtypes")
    return DType(name)


@functools.cache
def _parsed(name: str) -> tuple[str, int]:
    match = re.fullmatch(r"(b?float|u?int)(\d+)", name)
    return (match[1], int(match[2])) if match else (str(name), 8)


FLOAT16, BFLOAT16, FLOAT32, FLOAT64 = _FLOATS = tuple(map(DType, ("float16", "bfloat16", "float32", "float64")))
INT8, INT16, INT32, INT64 = _SIGNED = tuple(DType(f"int{bits}") for bits in (8, 16, 32, 64))
UINT8, UINT16, UINT32, UINT64 = _UNSIGNED = tuple(DType(f"u{each}") for each in _SIGNED)
BOOL = DType("bool")
DTYPES = (*_FLOATS, *_SIGNED, *_UNSIGNED, BOOL)
"""Those that a definition may have. A model's constants may have others, until they are dequantised."""
