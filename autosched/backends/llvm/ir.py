"""LLVM IR as data that prints as text: types, values, blocks, functions and the module."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from autosched.target import Hardware
from autosched.target.cpus import tuning_for
from autosched.target.features import enabled_features
from autosched.te.dtype import BOOL, DTYPES, FLOAT32, FLOAT64, INT16, INT64, DType

POINTER, HALF, BFLOAT = DType("ptr"), DType("half"), DType("bfloat")
"""Half floats travel as 16-bit integers, for LLVM would call a library. Only an instruction's operands are these."""
_TYPES: dict[DType, str] = {each: f"i{each.bits}" for each in DTYPES}
_TYPES |= {FLOAT32: "float", FLOAT64: "double", BOOL: "i1", POINTER: POINTER, HALF: HALF, BFLOAT: BFLOAT}
_SUFFIXES = {**_TYPES, FLOAT32: "f32", FLOAT64: "f64", POINTER: "p0"}


@cache
def type_text(dtype: DType, lanes: int = 1) -> str:
    return _TYPES[dtype] if lanes == 1 else f"<{lanes} x {_TYPES[dtype]}>"


@cache
def suffix(dtype: DType, lanes: int = 1) -> str:
    """How a type appears in an intrinsic's name."""
    return _SUFFIXES[dtype] if lanes == 1 else f"v{lanes}{_SUFFIXES[dtype]}"


@dataclass(eq=False, slots=True)
class Value:
    text: str
    dtype: DType
    lanes: int = 1
    level: int = 0
    """How many loops and branches enclose its definition."""
    known: float | None = None
    """The value in every lane, if it is a constant."""
    elements: Sequence[float] = ()
    """The value in each lane, if it is a constant whose lanes differ."""
    conjuncts: tuple[Value, ...] = ()
    """The conditions that all hold where this one does, if it was made from several."""
    type: str = field(init=False)

    def __post_init__(self) -> None:
        self.type = type_text(self.dtype, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


def _literal(value: float, dtype: DType) -> str:
    if dtype.is_half:
        return str(np.array(value, dtype).view(INT16))
    if dtype == FLOAT32:
        value = struct.unpack("f", struct.pack("f", value))[0]
    if dtype in (FLOAT32, FLOAT64):
        return "0x" + struct.pack(">d", value).hex().upper()
    return str(bool(value)).lower() if dtype == BOOL else str(int(value))


def const(value: float, dtype: DType = INT64, lanes: int = 1) -> Value:
    text = _literal(value, dtype)
    return Value(text if lanes == 1 else f"splat ({_TYPES[dtype]} {text})", dtype, lanes, 0, value)


def _elements(values: Sequence[float], dtype: DType) -> str:
    return ", ".join(f"{_TYPES[dtype]} {_literal(value, dtype)}" for value in values)


def vector(values: Sequence[float], dtype: DType) -> Value:
    return Value(f"<{_elements(values, dtype)}>", dtype, len(values), elements=values)


@dataclass(slots=True)
class Block:
    label: str
    lines: list[str] = field(default_factory=list)
    exit: str = "ret void"


@dataclass(slots=True)
class FunctionBody:
    name: str
    parameters: list[Value]
    blocks: list[Block]
    result: str = "void"

    def text(self) -> str:
        lines = [f"define {self.result} @{self.name}({', '.join(map(str, self.parameters))}) #0 {{"]
        for block in self.blocks:
            lines += [f"{block.label}:", *(f"  {line}" for line in block.lines), f"  {block.exit}"]
        return "\n".join([*lines, "}"])


class Source:
    def __init__(self, hardware: Hardware) -> None:
        self.features = features = enabled_features(hardware.features)
        self.isa = hardware.isa
        self._tuning = tuning_for(hardware.cpu)
        self.register_bytes = 64 if "avx512f" in features else 32 if "avx" in features else 16
        """What the processor has, which may differ from the vectors that the user has asked for."""
        self.functions: list[FunctionBody] = []
        self.globals: dict[str, str] = {}

    def table(self, name: str, values: Sequence[float], dtype: DType) -> Value:
        kind = f"[{len(values)} x {type_text(dtype)}]"
        self.globals[name] = f"@{name} = private constant {kind} [{_elements(values, dtype)}]"
        return Value(f"@{name}", POINTER)

    def text(self) -> str:
        parts = [*self.globals.values(), *(function.text() for function in self.functions)]
        return "\n".join([*parts, f'attributes #0 = {{ nounwind "tune-cpu"="{self._tuning}" }}', "!0 = !{}", ""])
