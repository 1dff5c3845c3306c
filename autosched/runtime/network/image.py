"""A compiled network, as plain data: code, packed weights, and where each call's buffers lie."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from autosched.runtime.module import Code
from autosched.runtime.network.control import Instruction
from autosched.runtime.timings import Timings
from autosched.target import Hardware
from autosched.te.dim import Size, Sizes, Symbol, substituted, symbols_of, value
from autosched.te.dtype import DType
from autosched.te.sizes import Condition

NUMBER, WEIGHTS, TABLES, ARENA, FIRST_TENSOR = range(-1, 4)


class TensorInfo(NamedTuple):
    name: str
    shape: tuple[Any, ...]
    """Whole numbers and open sizes. Users get the names of those."""
    dtype: DType


class LayerTime(NamedTuple):
    desc: str
    workload_key: str
    seconds: float


class RunResult(NamedTuple):
    """The outputs and times of a network on one machine."""

    outputs: list[np.ndarray]
    timings: Timings
    layers: list[LayerTime]


class Feedback(NamedTuple):
    """An output that is an input of the next run, each by its position."""

    input: int
    output: int
    axis: int | None = None
    """Along which the output is the input and more. Both then lie at one address, with this axis outermost."""


class Location(NamedTuple):
    block: int
    """`WEIGHTS`, `TABLES`, `ARENA`, or counting from `FIRST_TENSOR` the inputs and then the outputs. With `NUMBER`
    the offset is the value of one of the code's symbols."""
    offset: Size


@dataclass(frozen=True, slots=True)
class Layer:
    code: Code
    places: tuple[Location, ...]
    desc: str
    workload_key: str
    used: Size = 1
    """1 at the sizes for which it is its task's schedule, and else 0."""

    @property
    def chunks(self) -> list[Size]:
        return [self._in_network(phase.chunks) for phase in self.code.phases]

    @property
    def scratch_bytes(self) -> Size:
        return self._in_network(self.code.scratch_bytes)

    def _in_network(self, size: Size) -> Size:
        sizes = tuple((each.name, place.offset) for each, place in zip(self.code.symbols[::-1], self.places[::-1]))
        return self.used * _substituted(size, sizes)


@lru_cache(maxsize=256)
def _substituted(size: Size, sizes: tuple[tuple[str, Size], ...]) -> Size:
    """A network repeats its layers."""
    return substituted(size, dict(sizes))


@dataclass(frozen=True, slots=True)
class Bucket:
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    layers: tuple[Layer, ...]
    arena_bytes: Size
    conditions: tuple[Condition, ...] = ()
    segments: tuple["Bucket", ...] = ()
    control: tuple[Instruction, ...] = ()
    """If it has any, its segments have the layers, and its outputs' shapes may depend on the data."""
    roles: tuple[str, ...] = ()
    """Of the inputs and then the outputs, if some are parts of `containers`."""
    state: tuple[Feedback, ...] = ()

    @property
    def parts(self) -> tuple["Bucket", ...]:
        """Those that have its layers."""
        return self.segments or (self,)

    @property
    def symbols(self) -> tuple[Symbol, ...]:
        """Their hints are a size that it was compiled for."""
        return symbols_of(size for each in self.inputs for size in each.shape)

    def knows(self, size: Size) -> bool:
        """Whether a size follows from the inputs' shapes, and not from their data."""
        return {each.name for each in symbols_of([size])} <= {each.name for each in self.symbols}

    def at(self, sizes: Sizes) -> "Bucket":
        """With its open sizes fixed, and only the layers that it then uses."""

        def tensors(infos: tuple[TensorInfo, ...]) -> tuple[TensorInfo, ...]:
            return tuple(each._replace(shape=tuple(value(size, sizes) for size in each.shape)) for each in infos)

        layers = tuple(
            replace(each, places=tuple(Location(block, value(offset, sizes)) for block, offset in each.places), used=1)
            for each in self.layers
            if value(each.used, sizes)
        )
        return Bucket(
            tensors(self.inputs), tensors(self.outputs), layers, value(self.arena_bytes, sizes), state=self.state
        )

    def timed(self, seconds: Iterable[float]) -> list[LayerTime]:
        return [LayerTime(layer.desc, layer.workload_key, float(each)) for layer, each in zip(self.layers, seconds)]


@dataclass(frozen=True, slots=True, eq=False)
class Image:
    hardware: Hardware
    buckets: tuple[Bucket, ...]
    weights: np.ndarray
    tables: np.ndarray
    """Large constants, such as embeddings, of which a run reads only the rows that its inputs name."""
    clock: Code
    """A call that writes the processor's tick count to its one buffer."""
    untuned: tuple[str, ...]

    @property
    def fixed_arena_bytes(self) -> int:
        """The most that a bucket without open sizes needs."""
        return max((int(each.arena_bytes) for each in self.buckets if not each.symbols), default=0)

    def unchecked(self) -> "Image":
        """For timing on made-up inputs. An index out of range still reads nothing outside, but is not reported."""

        def without_checks(bucket: Bucket) -> Bucket:
            layers = (replace(each, code=replace(each.code, checks_indices=False)) for each in bucket.layers)
            return replace(bucket, layers=tuple(layers), segments=tuple(map(without_checks, bucket.segments)))

        return replace(self, buckets=tuple(map(without_checks, self.buckets)))
