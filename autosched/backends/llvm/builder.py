"""A small typed builder that writes LLVM IR as text.

It numbers values, so that an instruction is written once, and hoists index arithmetic out of the loops that it does
not depend on. That is all the middle end that our code needs.
"""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar

from autosched.target import Hardware
from autosched.target.cpus import tuning_for
from autosched.target.features import enabled_features
from autosched.te.dtype import BOOL, FLOAT32, FLOAT64, INT8, INT16, INT32, INT64, UINT8, DType

T = TypeVar("T")
_NAME = re.compile(r"%\w+")

POINTER = DType("ptr")
_TYPES = {
    FLOAT32: "float", FLOAT64: "double", BOOL: "i1", POINTER: POINTER,
    INT8: "i8", UINT8: "i8", INT16: "i16", INT32: "i32", INT64: "i64",
}  # fmt: skip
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
    if dtype == FLOAT32:
        value = struct.unpack("f", struct.pack("f", value))[0]
    if dtype.is_float:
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
class _Block:
    label: str
    lines: list[str] = field(default_factory=list)
    exit: str = "ret void"


@dataclass(slots=True)
class _Scope:
    block: _Block
    hidden: dict[Hashable, Any] = field(default_factory=dict)
    """What each key that was set in this scope meant before."""


@dataclass(slots=True)
class _Counting:
    """A loop, and the pointers that move with its counter: each one's phi, first value, step and element type."""

    start: Value
    step: int
    pointers: list[tuple[Value, Value, int, DType]] = field(default_factory=list)


class Source:
    """One LLVM module."""

    def __init__(self, hardware: Hardware) -> None:
        features = enabled_features(hardware.features)
        self.isa = hardware.isa
        self._tuning = tuning_for(hardware.cpu)
        self.register_bytes = 64 if "avx512f" in features else 32 if "avx" in features else 16
        """What the processor has, which may differ from the vectors that the user has asked for."""
        self.functions: list[Function] = []
        self.globals: dict[str, str] = {}

    def table(self, name: str, values: Sequence[float], dtype: DType) -> Value:
        self.globals[name] = (
            f"@{name} = private constant [{len(values)} x {_TYPES[dtype]}] [{_elements(values, dtype)}]"
        )
        return Value(f"@{name}", POINTER)

    def text(self) -> str:
        parts = [*self.globals.values(), *(function.text() for function in self.functions)]
        return "\n".join([*parts, f'attributes #0 = {{ nounwind "tune-cpu"="{self._tuning}" }}', "!0 = !{}", ""])


class Function:
    def __init__(self, source: Source, name: str, parameters: dict[str, DType]) -> None:
        self.source, self.name = source, name
        self.parameters = [Value(f"%{each}", dtype) for each, dtype in parameters.items()]
        self.instructions = 0
        self._blocks = [_Block("entry")]
        self._scopes = [_Scope(self._blocks[0])]
        self._known: dict[Hashable, Any] = {}
        self._counting: dict[Value, _Counting] = {}
        source.functions.append(self)

    def text(self) -> str:
        lines = [f"define void @{self.name}({', '.join(map(str, self.parameters))}) #0 {{"]
        for block in self._blocks:
            lines += [f"{block.label}:", *(f"  {line}" for line in block.lines), f"  {block.exit}"]
        return "\n".join([*lines, "}"])

    # Instructions

    def recall(self, key: Hashable) -> Any:
        """What was remembered under `key` in code that is sure to have run before this point, or None."""
        return self._known.get(key)

    def remember(self, key: Hashable, value: T, level: int = -1) -> T:
        self._scopes[level].hidden.setdefault(key, self._known.get(key))
        self._known[key] = value
        return value

    def effect(self, text: str) -> None:
        self.instructions += 1
        self._scopes[-1].block.lines.append(text)

    def emit(self, text: str, dtype: DType, lanes: int = 1, level: int | None = None) -> Value:
        """An instruction with a result, which is never merged with another."""
        level = len(self._scopes) - 1 if level is None else level
        value = self._fresh(dtype, lanes, level)
        self._scopes[level].block.lines.append(f"{value.text} = {text}")
        return value

    def pure(self, text: str, dtype: DType, lanes: int, *operands: Value) -> Value:
        """An instruction that cannot trap. Floats and wide integers stay put: hoisted, they would hog registers."""
        known: Value | None = self._known.get(text)
        if known is not None:
            return known
        light = dtype == BOOL or (lanes == 1 and not dtype.is_float)
        level = max(operand.level for operand in operands) if light else len(self._scopes) - 1
        return self.remember(text, self.emit(text, dtype, lanes, level), level)

    def splat(self, value: Value, lanes: int) -> Value:
        if value.lanes == lanes:
            return value
        if value.known is not None:
            return const(value.known, value.dtype, lanes)
        first = self.insert(Value("poison", value.dtype, lanes), value, 0)
        text = f"shufflevector {first}, {first.type} poison, <{lanes} x i32> zeroinitializer"
        return self.pure(text, value.dtype, lanes, first)

    def widen(self, *values: Value) -> list[Value]:
        lanes = max([value.lanes for value in values])
        return [value if value.lanes == lanes else self.splat(value, lanes) for value in values]

    def binary(self, opcode: str, a: Value, b: Value) -> Value:
        a, b = self.widen(a, b)
        return self.pure(f"{opcode} {a}, {b.text}", BOOL if opcode[1:4] == "cmp" else a.dtype, a.lanes, a, b)

    def all_of(self, tests: Sequence[Value]) -> Value:
        result = tests[0]
        for test in tests[1:]:
            conjuncts = (*(result.conjuncts or [result]), *(test.conjuncts or [test]))
            result = self.binary("and", result, test)
            result.conjuncts = conjuncts
        return result

    def select(self, test: Value, a: Value, b: Value) -> Value:
        _, a, b = self.widen(test, a, b) if test.lanes > 1 else (test, *self.widen(a, b))
        return self.pure(f"select {test}, {a}, {b}", a.dtype, a.lanes, test, a, b)

    def convert(self, opcode: str, value: Value, dtype: DType) -> Value:
        return self.pure(f"{opcode} {value} to {type_text(dtype, value.lanes)}", dtype, value.lanes, value)

    def insert(self, into: Value, value: Value, lane: int) -> Value:
        return self.pure(f"insertelement {into}, {value}, i32 {lane}", into.dtype, into.lanes, into, value)

    def extract(self, value: Value, lane: int) -> Value:
        return value if value.lanes == 1 else self.pure(f"extractelement {value}, i32 {lane}", value.dtype, 1, value)

    def shuffle(self, a: Value, b: Value, picks: Sequence[int]) -> Value:
        """Lanes of `a` and then of `b`, by number."""
        return self.pure(f"shufflevector {a}, {b}, {vector(picks, INT32)}", a.dtype, len(picks), a, b)

    def call_text(self, name: str, result: str, arguments: Sequence[Value]) -> str:
        """Also declares the function."""
        if name not in self.source.globals:
            self.source.globals[name] = f"declare {result} @{name}({', '.join(each.type for each in arguments)})"
        return f"call {result} @{name}({', '.join([f'{each.type} {each.text}' for each in arguments])})"

    def intrinsic(self, name: str, *arguments: Value) -> Value:
        """An element-wise `llvm.name` whose arguments and result are all of one type."""
        first, *_ = wide = self.widen(*arguments)
        call = self.call_text(f"llvm.{name}.{suffix(first.dtype, first.lanes)}", first.type, wide)
        return self.pure(call, first.dtype, first.lanes, *wide)

    def advance(self, pointer: Value, offset: Value, dtype: DType) -> Value:
        if offset.known == 0:
            return pointer
        text = f"getelementptr {_TYPES[dtype]}, {pointer}, {offset}"
        return self.pure(text, POINTER, max(pointer.lanes, offset.lanes), pointer, offset)

    def stride(self, pointer: Value, count: Value, times: int, dtype: DType) -> Value:
        """`pointer + count * times`. With the counter of a `hot` loop, it is a pointer that moves along."""
        loop = self._counting.get(count)
        if loop is None or pointer.level >= count.level:
            return self.advance(pointer, self.times(count, times), dtype)
        key = (pointer.text, count, times)
        if (known := self.recall(key)) is None:
            first = self.advance(pointer, self.times(loop.start, times), dtype)
            known = self.remember(key, self._fresh(POINTER, 1, count.level), count.level)
            loop.pointers.append((known, first, loop.step * times, dtype))
        return known

    def times(self, value: Value, factor: int) -> Value:
        if value.known is not None:
            return const(value.known * factor)
        return value if factor == 1 else self.binary("mul", value, const(factor))

    def load(self, pointer: Value, dtype: DType, lanes: int = 1, *, invariant: bool = False) -> Value:
        """For x86, LLVM bunches loads of neighbouring vectors. One register too many then spills every accumulator, so
        in a `hot` loop they are volatile, which keeps them where they are."""
        text = f"{type_text(dtype, lanes)}, {pointer}, align 1"
        if lanes > 1 and self.source.isa != "neon" and any(pointer.level >= each.level for each in self._counting):
            return self.emit(f"load volatile {text}", dtype, lanes)
        return self.emit(f"load {text}" + ", !invariant.load !0" * invariant, dtype, lanes)

    def store(self, pointer: Value, value: Value) -> None:
        self.effect(f"store {value}, {pointer}, align 1")

    @contextmanager
    def interleaving(self) -> Iterator[None]:
        """Long chains that are written one after another come out side by side, with their stores last.

        A core looks only a few dozen instructions ahead, and LLVM leaves it to the core to overlap the chains.
        """
        block = self._scopes[-1].block
        start = len(block.lines)
        yield
        if block is not self._scopes[-1].block:
            return
        depths: dict[str, int] = {}

        def depth(line: str) -> float:
            if line[0] != "%":
                return math.inf
            name, *operands = _NAME.findall(line)
            depths[name] = 1 + max([depths.get(each, 0) for each in operands], default=0)
            return depths[name]

        block.lines[start:] = sorted(block.lines[start:], key=depth)

    # Control flow

    def repeat(
        self, body: Callable[[list[Value]], tuple[Value, Sequence[Value]]], carried: Sequence[Value]
    ) -> list[Value]:
        """A do-while loop. `body` gets the carried values, and returns whether to go on and their next values."""
        before, head = self._scopes[-1].block, self._block()
        before.exit = f"br label %{head.label}"
        with self._scope(head):
            current = [self._fresh(each.dtype, each.lanes, len(self._scopes) - 1) for each in carried]
            again, following = body(current)
            phis = list(zip(current, carried, following, strict=True))
            if current and (loop := self._counting.pop(current[0], None)):
                phis += [(phi, first, self._moved(phi, step, dtype)) for phi, first, step, dtype in loop.pointers]
            last = self._scopes[-1].block
        head.lines[:0] = [
            f"{phi.text} = phi {phi.type} [{first.text}, %{before.label}], [{then.text}, %{last.label}]"
            for phi, first, then in phis
        ]
        self._scopes[-1].block = after = self._block()
        last.exit = f"br {again}, label %{head.label}, label %{after.label}"
        level = len(self._scopes) - 1
        return [Value(each.text, each.dtype, each.lanes, level) for each in following]

    def loop(
        self,
        start: Value,
        stop: Value,
        body: Callable[[Value, list[Value]], Sequence[Value] | None],
        carried: Sequence[Value] = (),
        step: int = 1,
        *,
        hot: bool = False,
    ) -> list[Value]:
        """`for counter in range(start, stop, step)`, which must not be empty."""

        def once(values: list[Value]) -> tuple[Value, list[Value]]:
            if hot:
                self._counting[values[0]] = _Counting(start, step)
            results = body(values[0], values[1:]) or ()
            counter = self._opaque(self.emit(f"add i64 {values[0].text}, {step}", INT64))
            return self.binary("icmp slt", counter, stop), [counter, *results]

        return self.repeat(once, [start, *carried])[1:]

    def _moved(self, pointer: Value, step: int, dtype: DType) -> Value:
        return self._opaque(self.emit(f"getelementptr {_TYPES[dtype]}, {pointer}, i64 {step}", POINTER))

    def _opaque(self, value: Value) -> Value:
        """Hidden from LLVM's strength reduction, which would take longer than all its other passes together."""
        return self.emit(f"freeze {value}", value.dtype)

    def branch(
        self,
        test: Value,
        then: Callable[[], Sequence[Value] | None],
        otherwise: Callable[[], Sequence[Value] | None] = lambda: None,
    ) -> list[Value]:
        """`if test: then() else: otherwise()`. Gives the values that the side taken returned."""
        before = self._scopes[-1].block
        heads, ends = [], []
        for side in (then, otherwise):
            heads.append(self._block())
            with self._scope(heads[-1]):
                results = side() or ()
                ends.append((self._scopes[-1].block, results))
        before.exit = f"br {test}, label %{heads[0].label}, label %{heads[1].label}"
        self._scopes[-1].block = after = self._block()
        (left, lefts), (right, rights) = ends
        left.exit = right.exit = f"br label %{after.label}"
        return [
            self.emit(f"phi {a.type} [{a.text}, %{left.label}], [{b.text}, %{right.label}]", a.dtype, a.lanes)
            for a, b in zip(lefts, rights, strict=True)
        ]

    def _fresh(self, dtype: DType, lanes: int, level: int) -> Value:
        self.instructions += 1
        return Value(f"%v{self.instructions}", dtype, lanes, level)

    def _block(self) -> _Block:
        self._blocks.append(_Block(f"b{len(self._blocks)}"))
        return self._blocks[-1]

    @contextmanager
    def _scope(self, block: _Block) -> Iterator[None]:
        self._scopes.append(_Scope(block))
        yield
        self._known |= self._scopes.pop().hidden
