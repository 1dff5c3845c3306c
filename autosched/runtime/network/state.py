"""The state of one stream: its memory, and the shapes that it has now.

A tensor that grows is stored with that axis outermost, so its output is its input and some more bytes. Any other
alternates between two blocks. Either way, a run that fails has changed nothing that the next one reads.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from autosched.errors import ArgumentError
from autosched.runtime.network.image import Bucket, Feedback, TensorInfo
from autosched.runtime.network.variables import Variables
from autosched.te.dim import Size, is_fixed

Shape = tuple[int, ...]
_Item = TypeVar("_Item")


class Ports:
    """Which of a network's tensors a stream's caller sees. Those of the state are in groups that always have one shape,
    so that a run works out the sizes of one cache and not of sixty."""

    def __init__(self, buckets: Sequence[Bucket]) -> None:
        first, groups = buckets[0], dict[Any, list[Feedback]]()
        for each in first.state:
            forms = tuple((x.inputs[each.input][1:], x.outputs[each.output][1:]) for x in buckets)
            groups.setdefault((each.axis, forms), []).append(each)
        self.groups, self.first = list(groups.values()), first
        self.inputs = sorted(set(range(len(first.inputs))) - {each.input for each in first.state})
        self.outputs = sorted(set(range(len(first.outputs))) - {each.output for each in first.state})
        self._shown = [*self.inputs, *(group[0].input for group in self.groups)]
        results = [*self.outputs, *(group[0].output for group in self.groups)]
        self.buckets = [
            replace(x, inputs=self.shown(x.inputs), outputs=tuple(x.outputs[n] for n in results)) for x in buckets
        ]
        """With the caller's tensors, and then one of each group."""

    def shown(self, inputs: Sequence[_Item]) -> tuple[_Item, ...]:
        """Of something for each input, what `buckets` have."""
        return tuple(inputs[n] for n in self._shown)

    def starts(self, number: int) -> list[list[int | tuple[int, int]]]:
        """Each group's shape at first: numbers, or the dimensions of the caller's inputs that it shares, as a batch."""
        tensors = self.buckets[number].inputs
        shared: dict[Size, int | tuple[int, int]] = {
            size: (n, dim) for n, each in enumerate(tensors[: len(self.inputs)]) for dim, size in enumerate(each.shape)
        }
        return [
            [n if is_fixed(n) else 0 if dim == first.axis else shared.get(n, 0) for dim, n in enumerate(each.shape)]
            for (first, *_), each in zip(self.groups, tensors[len(self.inputs) :], strict=True)
        ]


class State:
    def __init__(self, ports: Ports, memory: Variables, initial: Mapping[int, np.ndarray]) -> None:
        """`initial` is by the inputs' positions. Others of the same group become zeros."""
        self._ports, self._memory, self._side = ports, memory, 0
        self._shapes: list[Shape] = [()] * len(ports.groups)
        self._unknown = set(range(len(ports.groups)))
        """The groups that were not given, until a run has succeeded."""
        self._room = [[-1] * len(ports.groups) for _ in range(2)]
        self._first_output = len(ports.first.inputs)
        self._addresses = [[0] * (self._first_output + len(ports.first.outputs)) for _ in range(2)]
        """[side][tensor]"""
        self._own = [*ports.inputs, *(self._first_output + n for n in ports.outputs)]
        for number, group in enumerate(ports.groups):
            shapes = {initial[each.input].shape: each.input for each in group if each.input in initial}
            if len(shapes) > 1:
                listing = " and ".join(f"{self._ports.first.inputs[n].name!r} {list(x)}" for x, n in shapes.items())
                raise ArgumentError(f"The state's inputs {listing} must have one shape.")
            for shape in shapes:
                self._shapes[number] = shape
                self._fill(number, initial)
                self._unknown.remove(number)

    def begin(self, bucket: int, inputs: Sequence[Shape]) -> list[Shape]:
        """The groups' shapes, for a run of the caller's inputs."""
        for number in self._unknown:
            dims = self._ports.starts(bucket)[number]
            self._shapes[number] = tuple(n if isinstance(n, int) else (*inputs[n[0]][n[1] :], 0)[0] for n in dims)
        return self._shapes

    def get(self) -> dict[int, np.ndarray]:
        """By the positions of the outputs that it came from."""
        arrays = {}
        for number, (group, shape) in enumerate(zip(self._ports.groups, self._shapes, strict=True)):
            for each in () if number in self._unknown else group:
                stored = stored_order(np.empty(shape, self._ports.first.inputs[each.input].dtype), each.axis)
                self._memory.fetch(stored := stored.copy("C"), self._addresses[self._side][each.input])
                arrays[each.output] = np.moveaxis(stored, 0, each.axis).copy("C") if each.axis else stored
        return arrays

    def addresses(self, own: Sequence[int], after: Sequence[TensorInfo]) -> list[int]:
        """Of all inputs and outputs, for a run that leaves the groups as `after`. `own` are the caller's."""
        for number in self._unknown:
            self._fill(number, {})
        for number, (_, shape, dtype) in enumerate(after):
            self._reserve(number, 1 - self._side, math.prod(shape) * dtype.itemsize)
        table = self._addresses[self._side]
        for n, address in zip(self._own, own):
            table[n] = address
        return table

    def take(self, results: Sequence[int], after: Sequence[TensorInfo]) -> None:
        """Copies the next state from these addresses of all outputs."""
        for number, (group, (_, shape, dtype)) in enumerate(zip(self._ports.groups, after, strict=True)):
            self._reserve(number, 1 - self._side, nbytes := math.prod(shape) * dtype.itemsize)
            for each in group if nbytes else ():
                self._memory.copy(self._addresses[1 - self._side][each.input], results[each.output], nbytes)

    def advance(self, after: Sequence[TensorInfo]) -> None:
        self._shapes, self._side, self._unknown = [each.shape for each in after], 1 - self._side, set()

    def _fill(self, number: int, arrays: Mapping[int, np.ndarray]) -> None:
        group = self._ports.groups[number]
        zeros = np.zeros(self._shapes[number], self._ports.first.inputs[group[0].input].dtype)
        self._reserve(number, self._side, zeros.nbytes)
        for each in group if zeros.size else ():
            stored = stored_order(arrays.get(each.input, zeros), each.axis)
            self._memory.store(self._addresses[self._side][each.input], np.ascontiguousarray(stored))

    def _reserve(self, number: int, side: int, nbytes: int) -> None:
        if nbytes <= self._room[side][number]:
            return
        group = self._ports.groups[number]
        grows = group[0].axis is not None
        sides, room = (0, 1) if grows else (side,), max(nbytes, 2 * self._room[side][number])
        for each in group:
            address = self._memory.reserve(2 * each.input + sides[0], room, grows)
            for n in sides:
                self._addresses[n][each.input] = self._addresses[1 - n][self._first_output + each.output] = address
        for n in sides:
            self._room[n][number] = room


def stored_order(array: np.ndarray, axis: int | None) -> np.ndarray:
    """A view in which the axis that grows comes first."""
    return np.moveaxis(array, axis, 0) if axis else array
