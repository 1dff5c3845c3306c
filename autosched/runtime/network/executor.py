"""Running a network's image on NumPy arrays, in this process."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Self

import numpy as np

from autosched.errors import ArgumentError, AutoschedError
from autosched.runtime.network.image import Bucket, Image, LayerTime, TensorInfo
from autosched.runtime.network.workspace import Workspace
from autosched.runtime.timings import Timings, time_calls
from autosched.target import why_not_runnable

Inputs = Mapping[str, np.ndarray]


class Executor:
    """An image with its code loaded. Any number of threads may run it at once."""

    def __init__(self, image: Image, threads: int | None = None) -> None:
        self._image, self._threads = image, threads or image.hardware.num_cores
        self._obstacle = why_not_runnable(image.hardware)
        self._numbers = {tuple(each.shape for each in bucket.inputs): n for n, bucket in enumerate(image.buckets)}
        self._idle: list[Workspace] = []
        if self._obstacle is None:
            with self._workspace() as workspace:  # so that the first request does not pay for loading the code
                for number in self._numbers.values():
                    workspace.prepare(number)

    @property
    def inputs(self) -> list[TensorInfo]:
        """The `name`, `shape` and `dtype` of each, in the first bucket."""
        return list(self._image.buckets[0].inputs)

    @property
    def outputs(self) -> list[TensorInfo]:
        """The `name`, `shape` and `dtype` of each, in the first bucket."""
        return list(self._image.buckets[0].outputs)

    @property
    def buckets(self) -> list[dict[str, tuple[int, ...]]]:
        """The shapes that `run` takes, by input name."""
        return [{each.name: each.shape for each in bucket.inputs} for bucket in self._image.buckets]

    @property
    def untuned(self) -> list[str]:
        """The tasks that had no record, and so have the default schedule."""
        return list(self._image.untuned)

    def run(self, inputs: Inputs) -> list[np.ndarray]:
        """New arrays, in the order of the model's outputs."""
        number, arrays = self._accept(inputs)
        outputs = _new_outputs(self._image.buckets[number])
        with self._workspace() as workspace:
            workspace.run(number, arrays + outputs)
        return outputs

    def benchmark(self, inputs: Inputs | None = None) -> Timings:
        if inputs is None:
            return unchecked(self).benchmark(made_up_inputs(self))
        return time_calls(lambda: self.run(inputs))

    def profile(self, inputs: Inputs | None = None, *, runs: int = 20) -> list[LayerTime]:
        """Each layer's `desc`, `workload_key` and median `seconds` inside whole runs, in the order of execution."""
        if not isinstance(runs, int) or runs < 1:
            raise ArgumentError(f"runs must be a whole number, 1 or more, not {runs!r}.")
        if inputs is None:
            return unchecked(self).profile(made_up_inputs(self), runs=runs)
        number, arrays = self._accept(inputs)
        bucket = self._image.buckets[number]
        with self._workspace() as workspace:
            seconds = workspace.profile(number, arrays + _new_outputs(bucket), runs)
        return bucket.timed(np.median(seconds, axis=0))

    def __copy__(self, memo: object = None) -> Self:
        """The code and the weights never change, so copies share them."""
        return type(self)(self._image, self._threads)

    __deepcopy__ = __copy__

    def __repr__(self) -> str:
        return f"{type(self).__name__}({_listing(self.inputs)} -> {_listing(self.outputs)}, for {self._image.hardware})"

    @contextmanager
    def _workspace(self) -> Iterator[Workspace]:
        """An idle workspace, or a new one if other threads are using them all."""
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = Workspace(self._image, self._threads)
        try:
            yield workspace
        finally:
            self._idle.append(workspace)

    def _accept(self, inputs: Inputs) -> tuple[int, list[np.ndarray]]:
        if self._obstacle is not None:
            raise AutoschedError(f"The network cannot run here: {self._obstacle}. Compile it for this machine.")
        return self._match(inputs)

    def _match(self, inputs: Inputs) -> tuple[int, list[np.ndarray]]:
        """The bucket's number, and the arrays as its code reads them."""
        wanted = self._image.buckets[0].inputs
        if not isinstance(inputs, Mapping):
            raise ArgumentError(f"The inputs must map names to arrays, for {_listing(wanted)}.")
        if inputs.keys() != {each.name for each in wanted}:
            raise ArgumentError(f"The network takes {_listing(wanted)}, but was given {list(inputs)}.")
        arrays = [_checked(each, inputs[each.name]) for each in wanted]
        number = self._numbers.get(tuple(array.shape for array in arrays))
        if number is None:
            given = _listing([each._replace(shape=array.shape) for each, array in zip(wanted, arrays)])
            known = "".join(f"\n  {_listing(bucket.inputs)}" for bucket in self._image.buckets)
            raise ArgumentError(
                f"The network was not compiled for {given}, only for:{known}\n"
                "Pad the inputs to one of these, or add their shapes to shapes= and compile again."
            )
        try:
            return number, list(map(_contiguous, arrays))
        except MemoryError:
            raise _no_memory("to copy the inputs", self._image.buckets[number].inputs) from None


def unchecked(net: Executor) -> Executor:
    """Without index checks, for timing: made-up inputs cannot suit every model, as with `table[year - 2000]`."""
    image = net._image.unchecked()
    return net if image.buckets == net._image.buckets else Executor(image, net._threads)


def made_up_inputs(net: Executor) -> dict[str, np.ndarray]:
    """For the first bucket. Floats are normal. Other types are ones, which mask nothing, unless 1 is no valid index."""
    try:
        net.run(inputs := filled_inputs(net, 1))
    except ArgumentError:
        return filled_inputs(net, 0)
    return inputs


def filled_inputs(net: Executor, number: int) -> dict[str, np.ndarray]:
    rng, tensors = np.random.default_rng(0), net.inputs
    try:
        return {
            name: np.asarray(rng.standard_normal(shape) if dtype.is_float else np.full(shape, number), dtype)
            for name, shape, dtype in tensors
        }
    except MemoryError:
        raise _no_memory("to make up the inputs", tensors) from None


def _checked(wanted: TensorInfo, array: object) -> np.ndarray:
    if not isinstance(array, np.ndarray | np.generic):
        raise ArgumentError(f"The input {wanted.name!r} must be a NumPy array, not {type(array).__name__}.")
    if array.dtype != wanted.dtype:
        raise ArgumentError(
            f"The input {wanted.name!r} must be {wanted.dtype}, not {array.dtype}. Use .astype({wanted.dtype!r})."
        )
    return np.asarray(array)


def _contiguous(array: np.ndarray) -> np.ndarray:
    ready = np.asarray(array, order="C")
    return ready if ready.flags.aligned else ready.copy()


def _new_outputs(bucket: Bucket) -> list[np.ndarray]:
    try:
        return [np.empty(shape, dtype) for _, shape, dtype in bucket.outputs]
    except MemoryError:
        raise _no_memory("for the outputs", bucket.outputs) from None


def _no_memory(purpose: str, tensors: Sequence[TensorInfo]) -> AutoschedError:
    return AutoschedError(f"There is not enough memory {purpose} {_listing(tensors)}. Use smaller shapes.")


def _listing(tensors: Sequence[TensorInfo]) -> str:
    return ", ".join(f"{name!r} {dtype}{list(shape)}" for name, shape, dtype in tensors) or "no inputs"
