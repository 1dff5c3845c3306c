"""The memory and programs with which a network runs on a GPU. Its threads take turns, so one of these serves all."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from autosched.drivers.device import Block
from autosched.runtime.device_arrays import Array
from autosched.runtime.gpu.program import GpuProgram, GrowingBlock
from autosched.runtime.gpu.staging import Staging
from autosched.runtime.network.image import Bucket, Image
from autosched.runtime.network.layout import Layout
from autosched.runtime.network.variables import GpuVariables
from autosched.runtime.network.workspace import Linked
from autosched.runtime.program import Invocation
from autosched.target.gpus import device_for


class GpuWorkspace:
    """As `Workspace`."""

    def __init__(self, image: Image) -> None:
        self._image, self.device = image, (device := device_for(image.hardware))
        self._constants = [Block.of(device, each) for each in (image.weights, image.tables)]
        self._arena, self._staging = GrowingBlock(device), Staging(device)
        self._programs: dict[int, Linked] = {}
        self.variables = GpuVariables(device)

    def _linked(self, bucket: Bucket) -> Linked:
        bases = [each.address for each in self._constants]
        return Linked(bucket, bases, lambda calls: GpuProgram(calls, self.device))

    def prepare(self, bucket: Bucket) -> Linked:
        if id(bucket) not in self._programs:
            self._programs[id(bucket)] = self._linked(bucket)
        return self._programs[id(bucket)]

    @contextmanager
    def placed(self, tensors: Sequence[Array], outputs: int) -> Iterator[list[int]]:
        """The last so many are outputs."""
        written = range(len(tensors) - outputs, len(tensors))
        with self.device.lock, self._staging.addresses(dict(enumerate(tensors)), written) as addresses:
            try:
                yield list(addresses.values())
            finally:
                self.variables.relax()

    def _reserve(self, layout: Layout) -> int:
        return self._arena.reserve(max(layout.arena_bytes, self._image.fixed_arena_bytes)).address

    def launch(self, bucket: Bucket, layout: Layout, addresses: Any) -> None:
        self.prepare(bucket).run(layout, self._reserve(layout), addresses)

    def profile(self, bucket: Bucket, addresses: Sequence[int], runs: int) -> np.ndarray:
        """Seconds by [run, layer]. Each layer is launched and timed by itself, so they add up to more than a run."""
        layout, linked = Layout.of(bucket), self._linked(bucket)
        linked.run(layout, self._reserve(layout), list(addresses))
        calls = [Invocation(x.code, table.tolist()) for x, table in zip(bucket.layers, linked.program.tables)]
        programs = [GpuProgram([call], self.device) for call in calls]
        return np.array([[each.timed() for each in programs] for _ in range(runs + 1)])[1:]
