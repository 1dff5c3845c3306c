"""All the numbers of one run of a bucket: the outputs' shapes, the offsets, the chunks, and the memory they take."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from autosched.errors import ArgumentError
from autosched.runtime.formulas import Formulas
from autosched.runtime.module import MOST_CHUNKS
from autosched.runtime.network.image import Bucket, TensorInfo
from autosched.te.dim import Size, Sizes, Symbol, is_fixed, symbols_of
from autosched.te.ir import MAX_ELEMENTS
from autosched.te.sizes import ShapeReader, out_of_range

LARGEST = MAX_ELEMENTS << 16
"""No size of a run that fits any memory comes near it."""

_REMEMBERED = 32  # layouts, the latest used


class Numbers(NamedTuple):
    """Each is `fixed + values[source]`. Of thousands, a stream's next token changes few."""

    fixed: np.ndarray
    sources: np.ndarray


@dataclass(slots=True, eq=False)
class Layout:
    sizes: dict[str, int]
    outputs: list[TensorInfo]
    values: list[int]
    """Of its distinct open sizes, after a zero."""
    offsets: Numbers
    """Of all the layers' places, in a row."""
    chunks: np.ndarray
    """Of all their phases. Those of a layer that this size does not use are zero."""
    arena_bytes: int
    scratch_bytes: int
    output_bytes: int

    @staticmethod
    def of(bucket: Bucket) -> Layout:
        """Of a bucket that has no open sizes."""
        return Layouts(bucket).at(tuple(each.shape for each in bucket.inputs))


class Layouts:
    """Works out a bucket's layout for the shapes of its inputs, or a segment's for the values of its symbols."""

    def __init__(self, bucket: Bucket) -> None:
        self._bucket, layers = bucket, bucket.layers
        self._outputs = () if bucket.control else bucket.outputs
        self.segments = list(map(Layouts, bucket.segments))
        scratch = list(dict.fromkeys(layer.scratch_bytes for layer in layers))
        offsets, chunks = [x.offset for layer in layers for x in layer.places], [n for x in layers for n in x.chunks]
        slacks, shapes = [each.slack for each in bucket.conditions], [each.shape for each in self._outputs]
        sizes = [*slacks, *(n for shape in shapes for n in shape), bucket.arena_bytes, *scratch, *offsets, *chunks]
        opened = {size: n for n, size in enumerate(dict.fromkeys(x for x in sizes if not is_fixed(x)), 1)}
        self.names = list(dict.fromkeys(each.name for each in symbols_of(opened)))
        self._formulas = Formulas(self.names, opened)

        def terms(own: Sequence[Size]) -> list[tuple[int, int]]:
            return [(0, opened[size]) if size in opened else (int(size), 0) for size in own]

        self._slacks, self._shapes = terms(slacks), list(map(terms, shapes))
        self._bytes, self._counts = (
            terms([bucket.arena_bytes, *scratch]),
            terms(distinct := list(dict.fromkeys(chunks))),
        )
        self._offsets = Numbers(*np.array(terms(offsets), np.int64).reshape(-1, 2).T.copy())
        phases = np.array(list(map({size: n for n, size in enumerate(distinct)}.__getitem__, chunks)), np.int64)
        self._chunks = lru_cache(_REMEMBERED)(lambda *counts: np.array(counts, np.int64)[phases])
        self.at, self._of = lru_cache(_REMEMBERED)(self._at), lru_cache(_REMEMBERED)(self._of_values)

    def of(self, sizes: Sizes) -> Layout:
        return self._of(*map(sizes.__getitem__, self.names))

    def _of_values(self, *values: int) -> Layout:
        return self._layout(dict(zip(self.names, values)), lambda: "these inputs")

    @cached_property
    def _reader(self) -> ShapeReader:
        return ShapeReader([(f"the input {each.name!r}", each.shape) for each in self._bucket.inputs])

    def _at(self, shapes: tuple[tuple[int, ...], ...]) -> Layout:
        sizes = self._reader.read(shapes)

        def given() -> str:
            return "the inputs " + ", ".join(f"{x.name!r} {list(y)}" for x, y in zip(self._bucket.inputs, shapes))

        if reason := out_of_range(self._symbols, sizes):
            raise _refusal(given(), reason)
        return self._layout(sizes, given)

    @cached_property
    def _symbols(self) -> tuple[Symbol, ...]:
        return self._bucket.symbols

    def _layout(self, sizes: dict[str, int], given: Callable[[], str]) -> Layout:
        values = [0, *self._formulas([sizes[name] for name in self.names])]

        def numbers(terms: list[tuple[int, int]]) -> list[int]:
            return [fixed + values[source] for fixed, source in terms]

        for n, slack in enumerate(numbers(self._slacks)):
            if slack < 0:
                raise _refusal(given(), self._bucket.conditions[n].reason)
        if max(values) >= LARGEST or min(values) <= -LARGEST:
            raise _refusal(given(), "there is not enough memory")
        if max(counts := numbers(self._counts), default=0) > MOST_CHUNKS:
            raise _refusal(given(), "they are too large")
        arena_bytes, *scratch = numbers(self._bytes)
        outputs = [TensorInfo(x.name, tuple(numbers(shape)), x.dtype) for x, shape in zip(self._outputs, self._shapes)]
        output_bytes = sum(math.prod(each.shape) * each.dtype.itemsize for each in outputs)
        chunks = self._chunks(*counts)
        return Layout(sizes, outputs, values, self._offsets, chunks, arena_bytes, max(scratch, default=0), output_bytes)


def _refusal(given: str, reason: str) -> ArgumentError:
    return ArgumentError(f"The model cannot take {given}: {reason}.")
