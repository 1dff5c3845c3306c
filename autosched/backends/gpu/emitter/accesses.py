"""The loads and stores of one statement. Those that fill an aligned vector become one access."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from autosched.backends.gpu.emitter.indices import Index, text_of
from autosched.backends.gpu.emitter.writer import Value, Writer, c_type
from autosched.backends.gpu.memory import widest
from autosched.te.dtype import DType


class Pointer(NamedTuple):
    name: str
    space: str
    """The prelude's word for it."""
    dtype: DType
    alignment: int


@dataclass(eq=False)
class _Access:
    """It stands among the writer's lines until the statement is complete."""

    value: Value
    place: str
    indent: str
    position: int
    text: str = ""

    def __str__(self) -> str:
        return self.text and self.indent + self.text


class Accesses:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._groups: dict[tuple[bool, Pointer, Index, Value], dict[int, _Access]] = defaultdict(dict)

    def load(self, pointer: Pointer, index: Index, mask: Value) -> Value:
        """Zero where the mask is false."""
        group = self._groups[False, pointer, Index(index.terms), mask]
        if index.offset not in group:
            group[index.offset] = self._add(Value(self._writer.name(), pointer.dtype), index)
        return group[index.offset].value

    def store(self, pointer: Pointer, index: Index, mask: Value, value: Value) -> None:
        self._groups[True, pointer, Index(index.terms), mask][index.offset] = self._add(value, index)

    def _add(self, value: Value, index: Index) -> _Access:
        writer, place = self._writer, text_of(self._writer, index)
        writer.lines.append(access := _Access(value, place, writer.indent, len(writer.lines)))
        return access

    def complete(self) -> None:
        for (stores, pointer, base, mask), waiting in self._groups.items():
            itemsize = pointer.dtype.itemsize
            width = max(min(widest(itemsize), pointer.alignment // itemsize), 1)
            while waiting:
                for start in [each for each in waiting if each % width == 0] if base.step % width == 0 else ():
                    if all(start + lane in waiting for lane in range(width)):
                        lanes = [waiting.pop(start + lane) for lane in range(width)]
                        (self._store if stores else self._load)(pointer, mask, lanes)
                width //= 2

    def _load(self, pointer: Pointer, mask: Value, lanes: list[_Access]) -> None:
        (kind, place), first = _typed(pointer, lanes, "const "), min(lanes, key=lambda each: each.position)
        name = self._writer.name() if lanes[1:] else first.value.text
        parts = [f"const {kind} {name} = {place};" if mask.known else f"{kind} {name} = ZERO({kind});"]
        parts += [] if mask.known else [f"if ({mask}) {name} = {place};"]
        if lanes[1:]:
            named = ", ".join(f"{each.value} = {name}.s{lane}" for lane, each in enumerate(lanes))
            parts.append(f"const {c_type(pointer.dtype)} {named};")
        first.text = " ".join(parts)

    def _store(self, pointer: Pointer, mask: Value, lanes: list[_Access]) -> None:
        (kind, place), last = _typed(pointer, lanes, ""), max(lanes, key=lambda each: each.position)
        listed = ", ".join(f"({c_type(pointer.dtype)}){each.value}" for each in lanes)
        value = f"VECTOR({kind})({listed})" if lanes[1:] else last.value.text
        last.text = f"if ({mask}) " * (not mask.known) + f"{place} = {value};"


def _typed(pointer: Pointer, lanes: list[_Access], qualifier: str) -> tuple[str, str]:
    """The type of the access, and its place."""
    kind = c_type(pointer.dtype)
    if not lanes[1:]:
        return kind, f"{pointer.name}[{lanes[0].place}]"
    kind += f"x{len(lanes)}"
    return kind, f"*({pointer.space} {qualifier}{kind}*)({pointer.name} + ({lanes[0].place}))"
