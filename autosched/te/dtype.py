"""Element types."""

from __future__ import annotations

import functools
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
    def is_integer(self) -> bool:
        return self.kind in ("int", "uint")


@functools.cache
def _parsed(name: str) -> tuple[str, int]:
    match = re.fullmatch(r"(b?float|u?int)(\d+)", name)
    return (match[1], int(match[2])) if match else (str(name), 8)


DTYPES = tuple(map(DType, ("float32", "float64", "int8", "int16", "int32", "int64", "uint8", "bool")))
"""Those that a definition may have. A model's constants may have others, until they are cast."""
FLOAT32, FLOAT64, INT8, INT16, INT32, INT64, UINT8, BOOL = DTYPES
