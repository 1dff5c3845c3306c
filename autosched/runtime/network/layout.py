"""All the numbers of one run of a bucket: the outputs' shapes, the offsets, the chunks, and the memory they take."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from autosched.errors import ArgumentError
from autosched.runtime.formulas import Formulas
from autosched.runtime.module import MOST_CHUNKS
from autosched.runtime.network.image import Bucket, TensorInfo
from autosched.te.dim import Size, Sizes, is_fixed, symbols_of
from autosched.te.ir import MAX_ELEMENTS
from autosched.te.sizes import ShapeReader, out_of_range

LARGEST = MAX_ELEMENTS << 16
"""No size of a run that fits any memory comes near it."""

_REMEMBERED = 32  # layouts, the latest used


@dataclass(frozen=True, slots=True, eq=False)
class Layout:
    sizes: dict[str, int]
    outputs: list[TensorInfo]
    offsets: np.ndarray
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
        groups: dict[str, list[Size]] = {
            "conditions": [each.slack for each in bucket.conditions],
            "shapes": [size for each in self._outputs for size in each.shape],
            "bytes": [bucket.arena_bytes, *dict.fromkeys(layer.scratch_bytes for layer in layers)],
            "offsets": [place.offset for layer in layers for place in layer.places],
            "chunks": [count for layer in layers for count in layer.chunks],
        }
        sizes = [size for group in groups.values() for size in group]
        self._numbers = np.array([size if is_fixed(size) else 0 for size in sizes], np.int64)
        opened = {size: n for n, size in enumerate(dict.fromkeys(size for size in sizes if not is_fixed(size)))}
        self.names = list(dict.fromkeys(each.name for each in symbols_of(opened)))
        self._formulas = Formulas(self.names, opened)
        self._places = np.array([n for n, size in enumerate(sizes) if size in opened], np.int64)
        self._sources = np.array([opened[size] for size in sizes if size in opened], np.int64)
        edges = np.cumsum([0, *map(len, groups.values())]).tolist()
        self._slices = list(map(slice, edges, edges[1:]))
        self.at, self._of = lru_cache(_REMEMBERED)(self._at), lru_cache(_REMEMBERED)(self._of_values)

    def of(self, sizes: Sizes) -> Layout:
        return self._of(*map(sizes.__getitem__, self.names))

    def _of_values(self, *values: int) -> Layout:
        return self._layout(dict(zip(self.names, values)), "these inputs")

    @cached_property
    def _reader(self) -> ShapeReader:
        return ShapeReader([(f"the input {each.name!r}", each.shape) for each in self._bucket.inputs])

    def _at(self, shapes: tuple[tuple[int, ...], ...]) -> Layout:
        sizes = self._reader.read(shapes)
        given = "the inputs " + ", ".join(f"{x.name!r} {list(shape)}" for x, shape in zip(self._bucket.inputs, shapes))
        if reason := out_of_range(self._bucket.symbols, sizes):
            raise _refusal(given, reason)
        return self._layout(sizes, given)

    def _layout(self, sizes: dict[str, int], given: str) -> Layout:
        values, numbers = self._formulas([sizes[name] for name in self.names]), self._numbers.copy()
        numbers[self._places] = np.array([max(-LARGEST, min(n, LARGEST)) for n in values], np.int64)[self._sources]
        slacks, extents, nbytes, offsets, chunks = (numbers[each] for each in self._slices)
        if max(map(abs, values), default=0) >= LARGEST and slacks.min(initial=0) >= 0:
            raise _refusal(given, "there is not enough memory")
        for condition, slack in zip(self._bucket.conditions, slacks.tolist()):
            if slack < 0:
                raise _refusal(given, condition.reason)
        if chunks.max(initial=0) > MOST_CHUNKS:
            raise _refusal(given, "they are too large")
        listed, (arena_bytes, *scratch) = iter(extents.tolist()), nbytes.tolist()
        outputs = [each._replace(shape=tuple(next(listed) for _ in each.shape)) for each in self._outputs]
        output_bytes = sum(math.prod(each.shape) * each.dtype.itemsize for each in outputs)
        return Layout(sizes, outputs, offsets, chunks, arena_bytes, max(scratch, default=0), output_bytes)


def _refusal(given: str, reason: str) -> ArgumentError:
    return ArgumentError(f"The model cannot take {given}: {reason}.")
