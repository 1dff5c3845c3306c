"""Running a network's image on NumPy arrays, in this process."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from autosched.errors import ArgumentError, AutoschedError
from autosched.runtime.device_arrays import DeviceArray, adopted, on_host
from autosched.runtime.memory import fits_in_memory
from autosched.runtime.network.arrays import (
    Inputs as Inputs,
    Outputs,
    checked,
    checked_outputs,
    checked_state,
    contiguous,
    listing,
    no_memory,
)
from autosched.runtime.network.containers import gathered, spread
from autosched.runtime.network.control import RUNS
from autosched.runtime.network.gpu_workspace import GpuWorkspace
from autosched.runtime.network.image import Bucket, Image, LayerTime, TensorInfo
from autosched.runtime.network.interpreter import Interpreter
from autosched.runtime.network.layout import Layout, Layouts
from autosched.runtime.network.state import Ports, Shape, State
from autosched.runtime.network.variables import GpuVariables, LastingVariables
from autosched.runtime.network.workspace import Workspace
from autosched.runtime.timings import Timings, time_calls
from autosched.target import why_not_runnable
from autosched.te.dim import hint, is_fixed

_AnyWorkspace = Workspace | GpuWorkspace
_Launch = Callable[[Bucket, Layout, Any], None]


class Executor:
    """An image with its code loaded. Any number of threads may run it at once."""

    def __init__(self, image: Image, threads: int | None = None) -> None:
        self._image, self._threads = image, threads or image.hardware.num_cores
        self._obstacle = why_not_runnable(image.hardware)
        self._ports = ports = Ports(image.buckets)
        self._numbers = {tuple(each.shape for each in bucket.inputs): n for n, bucket in enumerate(ports.buckets)}
        self._layouts = list(map(Layouts, ports.buckets))
        self._open = [n for n, bucket in enumerate(image.buckets) if bucket.symbols]
        self._idle: list[Workspace] = []
        self._runs = itertools.count()
        self._gpu = GpuWorkspace(image) if image.hardware.gpu and self._obstacle is None else None
        if self._obstacle is None:
            self._give_back(workspace := self._workspace())
            for part in (part for bucket in image.buckets for part in bucket.parts):
                workspace.prepare(part)  # so that the first request does not pay for loading the code

    @property
    def inputs(self) -> list[TensorInfo]:
        """The `name`, `shape` and `dtype` of each, in the first bucket. An open dimension shows as its name."""
        return _with_names(self._image.buckets[0].inputs)

    @property
    def outputs(self) -> list[TensorInfo]:
        """The `name`, `shape` and `dtype` of each, in the first bucket."""
        return _with_names(self._image.buckets[0].outputs)

    @property
    def buckets(self) -> list[dict[str, tuple[Any, ...]]]:
        """The shapes that `run` takes, by input name."""
        return [{each.name: each.shape for each in _with_names(bucket.inputs)} for bucket in self._image.buckets]

    @property
    def untuned(self) -> list[str]:
        """The tasks that had no record, and so have the default schedule."""
        return list(self._image.untuned)

    def run(self, inputs: Inputs, *, out: Outputs | None = None) -> list[Any]:
        """The outputs, in the model's order. `out` gives arrays to write into: all in that order, or some by name.

        A sequence is a list of arrays, and an empty optional `None`. If an input is on the GPU, so are the outputs.
        """
        number, layout, arrays = self._accept(inputs)
        workspace = self._workspace()
        try:
            outputs = self._run(number, layout, workspace, workspace.launch, arrays, out)
        finally:
            self._give_back(workspace)
        roles = self._image.buckets[number].roles
        return gathered(outputs, roles[len(arrays) :]) if roles else outputs

    def _run(
        self,
        number: int,
        layout: Layout,
        workspace: _AnyWorkspace,
        launch: _Launch,
        arrays: list[Any],
        out: Outputs | None,
    ) -> list[Any]:
        """Any state is copied in and out."""
        ports = self._ports
        if not ports.groups:
            return self._launch(number, layout, workspace, launch, arrays, out)
        given = {ports.first.inputs[each.input].name: arrays[each.input] for each in ports.first.state}
        state = self._new_state(checked_state(self._image.buckets[number], given))
        own = self._launch(number, layout, workspace, launch, [arrays[n] for n in ports.inputs], None, state)
        found = dict(zip(ports.outputs, own)) | state.get()
        outputs = [found[n] for n in sorted(found)]
        infos = [info._replace(shape=array.shape) for info, array in zip(ports.first.outputs, outputs)]
        for n, array in ({} if out is None else checked_outputs(infos, out, arrays, lambda _, x: x)).items():
            np.copyto(np.asarray(array), found[n])
            outputs[n] = array
        return outputs

    def _launch(
        self,
        number: int,
        layout: Layout,
        workspace: _AnyWorkspace,
        launch: _Launch,
        arrays: list[Any],
        out: Outputs | None,
        state: State | None = None,
    ) -> list[Any]:
        """The arrays and the results are those that are not state."""
        bucket, ports = self._image.buckets[number], self._ports
        if not bucket.control:
            outputs, after = self._outputs(layout, workspace, arrays, out), layout.outputs[len(ports.outputs) :]
            with workspace.placed(arrays + outputs, len(outputs)) as addresses:
                launch(bucket, layout, state.addresses(addresses, after) if state else addresses)
        else:
            with workspace.placed(arrays, 0) as addresses:
                run = Interpreter(
                    self._layouts[number].segments,
                    workspace.variables,
                    lambda segment, *where: launch(bucket.segments[segment], *where),
                    state.addresses(addresses, ())[: len(bucket.inputs)] if state else addresses,
                    layout.sizes | {RUNS.name: next(self._runs)},
                )
                run.execute(bucket.control)
                layout = replace(layout, outputs=list(ports.buckets[number].at(run.sizes).outputs))
                outputs, after = self._outputs(layout, workspace, arrays, out), layout.outputs[len(ports.outputs) :]
                results = [run.bases[len(bucket.inputs) + n] for n in range(len(bucket.outputs))]
                for n, array in zip(ports.outputs, outputs, strict=True):
                    workspace.variables.fetch(array, results[n])
                if state:
                    state.take(results, after)
        if state:
            state.advance(after)
        return outputs

    def _new_state(self, initial: Mapping[int, np.ndarray]) -> State:
        self._check_runnable()
        return State(self._ports, GpuVariables(self._gpu.device) if self._gpu else LastingVariables(), initial)

    def _step(self, state: State, inputs: Inputs, out: Outputs | None) -> list[Any]:
        """One run of a stream."""
        if not self._ports.groups:
            return self.run(inputs, out=out)
        arrays = self._arrays(self._ports.buckets[0].inputs[: len(self._ports.inputs)], inputs, "The stream")
        own = tuple(array.shape for array in arrays)
        for candidate in reversed(range(len(self._layouts))):
            try:
                number, layout = self._bucket_for((*own, *state.begin(candidate, own)))
                break
            except ArgumentError:
                if not candidate:
                    raise
        workspace = self._workspace()
        try:
            return self._launch(number, layout, workspace, workspace.launch, list(map(contiguous, arrays)), out, state)
        finally:
            self._give_back(workspace)

    def benchmark(self, inputs: Inputs | None = None) -> Timings:
        if inputs is None:
            return unchecked(self).benchmark(made_up_inputs(self))
        return time_calls(lambda: self.run(inputs))

    def profile(self, inputs: Inputs | None = None, *, runs: int = 20) -> list[LayerTime]:
        """Each layer's `desc`, `workload_key` and median `seconds` inside whole runs, in the order of execution.

        A layer in a loop has the time of all its steps.
        """
        if not isinstance(runs, int) or runs < 1:
            raise ArgumentError(f"runs must be a whole number, 1 or more, not {runs!r}.")
        if inputs is None:
            return unchecked(self).profile(made_up_inputs(self), runs=runs)
        number, layout, arrays = self._accept(inputs)
        workspace, times, counts = self._workspace(), dict[Any, list[LayerTime]](), Counter[Any]()

        def launch(bucket: Bucket, layout: Layout, addresses: Any) -> None:
            steps, key = np.atleast_2d(addresses), (id(bucket), *layout.sizes.values())
            if key not in times:
                fixed = bucket.at(defaultdict(int, layout.sizes))
                times[key] = fixed.timed(np.median(workspace.profile(fixed, steps[0].tolist(), runs), axis=0))
            counts[key] += len(steps)
            workspace.launch(bucket, layout, addresses)

        try:
            self._run(number, layout, workspace, launch, arrays, None)
        finally:
            self._give_back(workspace)
        return [each._replace(seconds=each.seconds * counts[key]) for key in times for each in times[key]]

    def __copy__(self, memo: object = None) -> Self:
        """The code and the weights never change, so copies share them."""
        return type(self)(self._image, self._threads)

    __deepcopy__ = __copy__

    def __repr__(self) -> str:
        return f"{type(self).__name__}({listing(self.inputs)} -> {listing(self.outputs)}, for {self._image.hardware})"

    def _workspace(self) -> _AnyWorkspace:
        """An idle workspace, or a new one if other threads are using them all. The caller gives it back."""
        try:
            return self._gpu or self._idle.pop()
        except IndexError:
            return Workspace(self._image, self._threads)

    def _give_back(self, workspace: _AnyWorkspace) -> None:
        if isinstance(workspace, Workspace):
            self._idle.append(workspace)

    def _adopted(self, name: str, array: Any) -> Any:
        if type(array) is np.ndarray:
            return array
        return adopted(name, array, self._gpu.device) if self._gpu else on_host(name, array)

    def _outputs(self, layout: Layout, workspace: _AnyWorkspace, arrays: list[Any], out: Outputs | None) -> list[Any]:
        """Those that are not state. Also checks that the run will fit the memory."""
        own = layout.outputs[: len(self._ports.outputs)]
        if layout.sizes and isinstance(workspace, Workspace):
            needed = layout.arena_bytes + self._threads * layout.scratch_bytes + layout.output_bytes * (out is None)
            if not fits_in_memory(needed - workspace.arena_bytes):
                inputs = [
                    each._replace(shape=array.shape) for each, array in zip(self._ports.buckets[0].inputs, arrays)
                ]
                raise no_memory(f"({needed / 2**30:,.1f} GiB) to run the inputs", inputs)
        given = {} if out is None else checked_outputs(own, out, arrays, self._adopted)
        empty: Any = np.empty
        if self._gpu and any(isinstance(each, DeviceArray) for each in arrays):
            empty = partial(DeviceArray.empty, self._gpu.device)
        try:
            return [given[n] if n in given else empty(*each[1:]) for n, each in enumerate(own)]
        except MemoryError:
            raise no_memory("for the outputs", own) from None

    def _accept(self, inputs: Inputs) -> tuple[int, Layout, list[np.ndarray]]:
        self._check_runnable()
        return self._match(inputs)

    def _check_runnable(self) -> None:
        if self._obstacle is not None:
            raise AutoschedError(f"The network cannot run here: {self._obstacle}. Compile it for this machine.")

    def _match(self, inputs: Inputs) -> tuple[int, Layout, list[np.ndarray]]:
        """The bucket's number and layout, and the arrays as its code reads them."""
        wanted = self._image.buckets[0].inputs
        arrays = self._arrays(wanted, inputs, "The network")
        number, layout = self._bucket_for(self._ports.shown([array.shape for array in arrays]))
        try:
            return number, layout, list(map(contiguous, arrays))
        except MemoryError:
            raise no_memory("to copy the inputs", [a._replace(shape=b.shape) for a, b in zip(wanted, arrays)]) from None

    def _arrays(self, wanted: Sequence[TensorInfo], inputs: Inputs, taker: str) -> list[Any]:
        if not isinstance(inputs, Mapping):
            raise ArgumentError(f"The inputs must map names to arrays, for {listing(wanted)}.")
        if roles := self._image.buckets[0].roles:
            inputs = spread(inputs, wanted, roles)
        if inputs.keys() != {each.name for each in wanted}:
            raise ArgumentError(f"{taker} takes {listing(wanted)}, but was given {list(inputs)}.")
        return [checked(each, self._adopted(each.name, inputs[each.name])) for each in wanted]

    def _bucket_for(self, shapes: tuple[Shape, ...]) -> tuple[int, Layout]:
        buckets = self._ports.buckets
        for number in [self._numbers[shapes]] if shapes in self._numbers else self._open:
            try:
                return number, self._layouts[number].at(shapes)
            except ArgumentError:
                if len(buckets) == 1:
                    raise
        given = listing([each._replace(shape=shape) for each, shape in zip(buckets[0].inputs, shapes)])
        known = "".join(f"\n  {listing(bucket.inputs)}" for bucket in buckets)
        raise ArgumentError(
            f"The network was not compiled for {given}, only for:{known}\n"
            "Pad the inputs to one of these, or add their shapes to shapes= and compile again."
        )


def unchecked(net: Executor) -> Executor:
    """Without index checks, for timing: made-up inputs cannot suit every model, as with `table[year - 2000]`."""
    image = net._image.unchecked()
    return net if image.buckets == net._image.buckets else Executor(image, net._threads)


def made_up_inputs(net: Executor) -> dict[str, np.ndarray]:
    """For the first bucket. Floats are normal. Other types are ones, which mask nothing, unless 1 is no valid index."""
    try:
        net.run(inputs := filled_inputs(net, 1))
    except ArgumentError:
        inputs = filled_inputs(net, 0)
        try:
            if net._image.buckets[0].control:  # Its sizes are checked even where its indices are not.
                unchecked(net).run(inputs)
        except ArgumentError as error:
            raise ArgumentError(f"Made-up inputs will not do: give real ones, as with --inputs. {error}") from None
    return inputs


def filled_inputs(net: Executor, number: int) -> dict[str, np.ndarray]:
    """At a size that the network was compiled for."""
    rng = np.random.default_rng(0)
    tensors = [each._replace(shape=tuple(map(hint, each.shape))) for each in net._image.buckets[0].inputs]
    try:
        return {
            name: np.asarray(rng.standard_normal(shape) if dtype.is_float else np.full(shape, number), dtype)
            for name, shape, dtype in tensors
        }
    except MemoryError:
        raise no_memory("to make up the inputs", tensors) from None


def _with_names(tensors: Sequence[TensorInfo]) -> list[TensorInfo]:
    return [each._replace(shape=tuple(n if is_fixed(n) else str(n) for n in each.shape)) for each in tensors]
