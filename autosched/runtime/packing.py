"""A constant in the layout that one schedule reads, and how to make it from the user's array."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from autosched.runtime.memory import allocate
from autosched.te import ir
from autosched.te.definition import Definition
from autosched.te.dtype import DType
from autosched.te.evaluate import compute
from autosched.te.grid import Grid
from autosched.te.printer import show
from autosched.te.words import elements_read, in_words

_SLACK = 512  # bytes past the end, so that a last vector can be read whole


@dataclass(frozen=True, slots=True)
class Piece:
    """One dimension of a packed array: `count` positions along an axis, `step` apart."""

    axis: ir.Axis
    step: int
    count: int


class Part(NamedTuple):
    """A `Piece`, along a dimension of the source array."""

    dim: int
    step: int
    positions: int


@dataclass(frozen=True, slots=True)
class Packing:
    key: str
    """Equal keys and the same source arrays give the same bytes, also in different tasks."""
    sources: tuple[int, ...]
    """The positions of the arguments that it is made from."""
    load: ir.Load = field(compare=False)
    pieces: tuple[Piece, ...] | None = field(compare=False)
    """None keeps the buffer's own layout."""
    shape: tuple[int, ...] = field(compare=False)

    @property
    def dtype(self) -> DType:
        return self.load.dtype

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize + _SLACK

    @property
    def is_gathered(self) -> bool:
        """Whether data say which of its elements are read."""
        return any(map(ir.loads, self.load.indices))

    def parts(self, definition: Definition) -> tuple[Part, ...] | None:
        """Its layout, if it holds the elements of one argument, only rearranged."""
        stored = definition.by_name[self.load.buffer]
        (source, load), count = in_words(stored, self.load), elements_read(stored, self.load)
        axes, dims = load.indices, _dims_in_argument(definition, stored.name)
        extents = tuple(getattr(each, "extent", None) for each in axes)
        if not self.pieces or dims is None or len(set(axes)) < len(axes) or extents != source.shape:
            return None
        steps = {axes[-1]: count}
        parts = (Part(dims[axes.index(x.axis)], x.step * steps.get(x.axis, 1), x.count) for x in self.pieces)
        return (*parts, *[Part(dims[-1], 1, count)] * (count > 1))

    def make(
        self,
        definition: Definition,
        constants: Mapping[int, np.ndarray],
        stages: dict[str, np.ndarray],
        into: np.ndarray | None = None,
    ) -> np.ndarray:
        """`stages` keeps what was computed from these same constants. `into` has `nbytes` zeros."""
        stages |= {definition.args[n].name: constants[n] for n in self.sources}
        compute(definition, [self.load.buffer], stages)
        packed = (allocate(self.nbytes) if into is None else into).view(self.dtype)
        target = packed[: math.prod(self.shape)].reshape(self.shape)
        target[...] = (
            stages[self.load.buffer] if self.pieces is None else self._arranged(definition, stages, self.pieces)
        )
        return packed

    def _arranged(self, definition: Definition, stages: dict[str, np.ndarray], pieces: tuple[Piece, ...]) -> np.ndarray:
        axes = list(dict.fromkeys([*(piece.axis for piece in pieces), *self.load.free]))
        values = Grid({axis: range(axis.hint) for axis in axes}, stages, definition.by_name).value(self.load)
        values = np.broadcast_to(values, [axis.hint for axis in axes])
        by_axis = sorted(pieces, key=lambda piece: (axes.index(piece.axis), -piece.step))
        padding = [(0, math.prod(piece.count for piece in pieces if piece.axis is axis) - axis.hint) for axis in axes]
        if any(after for _, after in padding):
            values = np.pad(values, padding)
        return values.reshape([piece.count for piece in by_axis]).transpose([by_axis.index(piece) for piece in pieces])


def _dims_in_argument(definition: Definition, name: str) -> list[int] | None:
    """Of a constant argument, or of a stage that only transposes one: which dimension of that each of its own is."""
    buffer = definition.by_name[name]
    if name not in definition.positions:
        return list(range(len(buffer.shape))) if buffer.role == "constant" else None
    stage = definition.stages[definition.positions[name]]
    if not isinstance(load := stage.body, ir.Load) or (source := definition.by_name[load.buffer]).role != "constant":
        return None
    is_whole = (
        set(load.indices) == set(stage.axes) and source.size == buffer.size and len(source.shape) == len(stage.axes)
    )
    return list(map(load.indices.index, stage.axes)) if is_whole else None


def packing_of(definition: Definition, load: ir.Load, pieces: tuple[Piece, ...] | None) -> Packing:
    sources: list[int] = []
    stages = {stage.name: stage for stage in definition.stages}
    described: dict[str, str] = {}

    def text(expr: ir.Expr, axes: list[ir.Axis]) -> str:
        """Free of the definition's names. Constants are in full, as the printer rounds them."""
        axes = list(dict.fromkeys([*axes, *(node for node in ir.walk(expr) if isinstance(node, ir.Axis))]))
        numbered = {axis: ir.Axis(f"a{n}", axis.extent) for n, axis in enumerate(axes)}
        details = [(node.value, node.dtype) for node in ir.walk(expr) if isinstance(node, ir.Const)]
        reducers = [(node.combine, node.identity) for node in ir.walk(expr) if isinstance(node, ir.Reduce)]
        return f"{show(ir.substitute(expr, numbered), describe)} {[axis.extent for axis in axes]} {details} {reducers}"

    def describe(name: str) -> str:
        if name not in described:
            buffer = definition.by_name[name]
            if name in stages:
                origin = text(stages[name].body, list(stages[name].axes))
            elif buffer.role == "table":
                origin = repr(buffer.values)
            else:
                sources.append(definition.args.index(buffer))
                origin = f"source {len(sources)}"
            described[name] = hashlib.sha256(f"{buffer.shape} {buffer.dtype} {origin}".encode()).hexdigest()[:24]
        return described[name]

    if pieces is None:
        key, shape = describe(load.buffer), definition.by_name[load.buffer].hinted_shape
    else:
        axes = [piece.axis for piece in pieces]
        key = f"{text(load, axes)} {[(axes.index(piece.axis), piece.step, piece.count) for piece in pieces]}"
        shape = tuple(piece.count for piece in pieces) or (1,)
    return Packing(key, tuple(sources), load, pieces, shape)
