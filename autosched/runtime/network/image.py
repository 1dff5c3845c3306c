"""A compiled network, as plain data: code, packed weights, and where each call's buffers lie."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from autosched.runtime.module import Code
from autosched.runtime.timings import Timings
from autosched.target import Hardware
from autosched.te.dtype import DType

WEIGHTS, TABLES, ARENA, FIRST_TENSOR = range(4)


class TensorInfo(NamedTuple):
    name: str
    shape: tuple[int, ...]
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


class Location(NamedTuple):
    block: int
    """`WEIGHTS`, `TABLES`, `ARENA`, or counting from `FIRST_TENSOR` the inputs and then the outputs."""
    offset: int


@dataclass(frozen=True, slots=True)
class Layer:
    code: Code
    places: tuple[Location, ...]
    desc: str
    workload_key: str


@dataclass(frozen=True, slots=True)
class Bucket:
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    layers: tuple[Layer, ...]
    arena_bytes: int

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

    def unchecked(self) -> "Image":
        """For timing on made-up inputs. An index out of range still reads nothing outside, but is not reported."""

        def without_checks(bucket: Bucket) -> Bucket:
            layers = (replace(each, code=replace(each.code, checks_indices=False)) for each in bucket.layers)
            return replace(bucket, layers=tuple(layers))

        return replace(self, buckets=tuple(map(without_checks, self.buckets)))
