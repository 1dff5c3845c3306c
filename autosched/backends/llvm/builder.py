"""A small typed builder that writes LLVM IR as text.

It numbers values, so that an instruction is written once, and hoists index arithmetic out of the loops that it does
not depend on. That is all the middle end that our code needs.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from autosched.backends.llvm.ir import POINTER, Block, FunctionBody, Source, Value, const, suffix, type_text, vector
from autosched.te.dtype import BOOL, INT32, INT64, DType

T = TypeVar("T")
Side = Callable[[], Sequence[Value] | None]
LoopBody = Callable[[Value, list[Value]], Sequence[Value] | None]


@dataclass(slots=True)
class _Scope:
    block: Block
    shadowed: dict[Hashable, Any] = field(default_factory=dict)
    """What each key that was set in this scope meant before."""


@dataclass(slots=True)
class _Induction:
    """A loop, and the pointers that move with its counter: each one's phi, base, stride and element type."""

    start: Value
    step: int
    pointers: list[tuple[Value, Value, int, DType]] = field(default_factory=list)


class Function:
    def __init__(self, source: Source, name: str, parameters: dict[str, DType]) -> None:
        self.source, self.name = source, name
        self.parameters = [Value(f"%{each}", dtype) for each, dtype in parameters.items()]
        self.instructions = 0
        self._body = FunctionBody(name, self.parameters, [Block("entry")])
        self._scopes = [_Scope(self._body.blocks[0])]
        self._known: dict[Hashable, Any] = {}
        self._inductions: dict[Value, _Induction] = {}
        self._dataflow: dict[str, tuple[Value, Sequence[Value]]] | None = None
        """While interleaving, each instruction's result and operands."""
        source.functions.append(self._body)

    def recall(self, key: Hashable) -> Any:
        """What was remembered under `key` in code that is sure to have run before this point, or None."""
        return self._known.get(key)

    def remember(self, key: Hashable, value: T, level: int = -1) -> T:
        self._scopes[level].shadowed.setdefault(key, self._known.get(key))
        self._known[key] = value
        return value

    def effect(self, text: str) -> None:
        self.instructions += 1
        self._scopes[-1].block.lines.append(text)

    def emit(self, text: str, dtype: DType, lanes: int = 1, *operands: Value, level: int = -1) -> Value:
        """An instruction with a result, which is never merged with another. `interleaving` needs its operands."""
        value = self._fresh(dtype, lanes, level % len(self._scopes))
        self._scopes[level].block.lines.append(line := f"{value.text} = {text}")
        if self._dataflow is not None:
            self._dataflow[line] = value, operands
        return value

    def pure(self, text: str, dtype: DType, lanes: int, *operands: Value) -> Value:
        """An instruction that cannot trap. Floats and wide integers stay put: hoisted, they would hog registers."""
        known: Value | None = self._known.get(text)
        if known is not None:
            return known
        light = dtype == BOOL or (lanes == 1 and not dtype.is_float)
        level = max(operand.level for operand in operands) if light else -1
        return self.remember(text, self.emit(text, dtype, lanes, *operands, level=level), level)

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

    def bitcast(self, value: Value, dtype: DType, lanes: int | None = None) -> Value:
        lanes = lanes or value.lanes
        if value.type == type_text(dtype, lanes):
            return Value(value.text, dtype, lanes, value.level)
        return self.pure(f"bitcast {value} to {type_text(dtype, lanes)}", dtype, lanes, value)

    def insert(self, into: Value, value: Value, lane: int) -> Value:
        return self.pure(f"insertelement {into}, {value}, i32 {lane}", into.dtype, into.lanes, into, value)

    def extract(self, value: Value, lane: int) -> Value:
        return value if value.lanes == 1 else self.pure(f"extractelement {value}, i32 {lane}", value.dtype, 1, value)

    def shuffle(self, a: Value, b: Value, picks: Sequence[int]) -> Value:
        """Lanes of `a` and then of `b`, by number."""
        return self.pure(f"shufflevector {a}, {b}, {vector(picks, INT32)}", a.dtype, len(picks), a, b)

    def any_lane(self, mask: Value) -> Value:
        return mask if mask.lanes == 1 else self.call(f"llvm.vector.reduce.or.v{mask.lanes}i1", [mask], BOOL)

    def call(self, name: str, arguments: Sequence[Value], dtype: DType, lanes: int = 1, *, pure: bool = False) -> Value:
        text = self._call_text(name, type_text(dtype, lanes), arguments)
        return (self.pure if pure else self.emit)(text, dtype, lanes, *arguments)

    def call_void(self, name: str, *arguments: Value) -> None:
        self.effect(self._call_text(name, "void", arguments))

    def _call_text(self, name: str, result: str, arguments: Sequence[Value]) -> str:
        if name not in self.source.globals:
            self.source.globals[name] = f"declare {result} @{name}({', '.join(each.type for each in arguments)})"
        return f"call {result} @{name}({', '.join([f'{each.type} {each.text}' for each in arguments])})"

    def intrinsic(self, name: str, *arguments: Value) -> Value:
        """An element-wise `llvm.name` whose arguments and result are all of one type."""
        first, *_ = wide = self.widen(*arguments)
        return self.call(f"llvm.{name}.{suffix(first.dtype, first.lanes)}", wide, first.dtype, first.lanes, pure=True)

    def outliving(self, result: Value, operands: Sequence[Value]) -> Value:
        """A float32 `result`, in a register that none of these has.

        On x86, LLVM lets a multiply-add overwrite a factor that dies there. The accumulators then wander, and spill.
        """
        if {8: "fma", 16: "avx512f"}.get(result.lanes) not in self.source.features:
            return result
        values, kind = [result, *operands], "v" if result.lanes == 16 else "x"
        text = f'call {result.type} asm "", "={kind},0{f",{kind}" * len(operands)}"({", ".join(map(str, values))})'
        return self.emit(text, result.dtype, result.lanes, *values)

    def in_order(self, total: Value) -> Value:
        """The same value, after all earlier ones that passed through here.

        LLVM would regroup integer sums and finish one before the next, which spills all that they share.
        """
        if total.lanes * total.dtype.itemsize != 32 or "avx2" not in self.source.features:
            return total
        return self.emit(f'call {total.type} asm sideeffect "", "=x,0"({total})', total.dtype, total.lanes, total)

    def advance(self, pointer: Value, offset: Value, dtype: DType) -> Value:
        if offset.known == 0:
            return pointer
        text = f"getelementptr {type_text(dtype)}, {pointer}, {offset}"
        return self.pure(text, POINTER, max(pointer.lanes, offset.lanes), pointer, offset)

    def stride(self, pointer: Value, count: Value, times: int, dtype: DType) -> Value:
        """`pointer + count * times`. With the counter of a `hot` loop, it is a pointer that moves along."""
        loop = self._inductions.get(count)
        if loop is None or pointer.level >= count.level:
            return self.advance(pointer, self.times(count, times), dtype)
        key = (pointer.text, count, times)
        if (known := self.recall(key)) is None:
            known = self.remember(key, self._fresh(POINTER, 1, count.level), count.level)
            loop.pointers.append((known, pointer, times, dtype))
        return known

    def times(self, value: Value, factor: int) -> Value:
        if value.known is not None:
            return const(value.known * factor)
        return value if factor == 1 else self.binary("mul", value, const(factor))

    def load(self, pointer: Value, dtype: DType, lanes: int = 1, *, invariant: bool = False) -> Value:
        """For x86, LLVM bunches loads of neighbouring vectors. One register too many then spills every accumulator, so
        in a `hot` loop they are volatile, which keeps them where they are."""
        text = f"{type_text(dtype, lanes)}, {pointer}, align 1"
        if lanes > 1 and self.source.isa != "neon" and any(pointer.level >= each.level for each in self._inductions):
            return self.emit(f"load volatile {text}", dtype, lanes, pointer)
        return self.emit(f"load {text}" + ", !invariant.load !0" * invariant, dtype, lanes, pointer)

    def store(self, pointer: Value, value: Value) -> None:
        self.effect(f"store {value}, {pointer}, align 1")

    @contextmanager
    def interleaving(self) -> Iterator[None]:
        """Order the instructions by their depth in the data flow, stores last, so that independent chains alternate.

        A core looks only a few dozen instructions ahead, and LLVM leaves it to the core to overlap the chains.
        """
        block = self._scopes[-1].block
        start = len(block.lines)
        dataflow = self._dataflow = {}
        yield
        self._dataflow = None
        if block is not self._scopes[-1].block:
            return
        depths: dict[str, int] = {}

        def depth(line: str) -> float:
            if line not in dataflow:
                return math.inf
            result, operands = dataflow[line]
            depths[result.text] = 1 + max([depths.get(each.text, 0) for each in operands], default=0)
            return depths[result.text]

        block.lines[start:] = sorted(block.lines[start:], key=depth)

    def returns(self, value: Value) -> None:
        self._body.result, self._scopes[-1].block.exit = value.type, f"ret {value}"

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
            if current and (loop := self._inductions.pop(current[0], None)):
                phis += [
                    (phi, self.stride(base, loop.start, times, dtype), self._moved(phi, loop.step * times, dtype))
                    for phi, base, times, dtype in loop.pointers
                ]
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
        body: LoopBody,
        carried: Sequence[Value] = (),
        step: int | Value = 1,
        hot: bool = False,
    ) -> list[Value]:
        """`for counter in range(start, stop, step)`, which must not be empty.

        A `hot` one ends by a pointer if it can, which mostly saves the counter's instruction.
        """

        def once(values: list[Value]) -> tuple[Value, list[Value]]:
            if hot and isinstance(step, int):
                self._inductions[values[0]] = _Induction(start, step)
            results = body(values[0], values[1:]) or ()
            counter = self._opaque(self.emit(f"add i64 {values[0].text}, {getattr(step, 'text', step)}", INT64))
            position, end = counter, stop
            if (loop := self._inductions.get(values[0])) and (rising := [x for x in loop.pointers if x[2] > 0]):
                phi, base, times, dtype = rising[0]
                position, end = self._moved(phi, loop.step * times, dtype), self.stride(base, stop, times, dtype)
            return self.binary("icmp slt", position, end), [counter, *results]

        return self.repeat(once, [start, *carried])[1:]

    def _moved(self, pointer: Value, step: int, dtype: DType) -> Value:
        return self._opaque(self.advance(pointer, const(step), dtype))

    def _opaque(self, value: Value) -> Value:
        """Hidden from LLVM's strength reduction, which would take longer than all its other passes together."""
        return self.pure(f"freeze {value}", value.dtype, 1, value)

    def branch(self, test: Value, then: Side, otherwise: Side = lambda: None) -> list[Value]:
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

    def _block(self) -> Block:
        self._body.blocks.append(block := Block(f"b{len(self._body.blocks)}"))
        return block

    @contextmanager
    def _scope(self, block: Block) -> Iterator[None]:
        self._scopes.append(_Scope(block))
        yield
        self._known |= self._scopes.pop().shadowed
