"""Running and timing a network on a runner's machine."""

from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from autosched.errors import ArgumentError
from autosched.runtime.memory import allocate
from autosched.runtime.network.executor import Executor, Inputs, filled_inputs
from autosched.runtime.network.image import Image, RunResult


def run_remote(net: Executor, runner: Any, inputs: Inputs | None = None) -> tuple[Inputs, RunResult]:
    """Run and time a network on a runner's machine. Also gives the inputs, which may have been made up."""
    if isinstance(runner, type) or not hasattr(runner, "run_remote"):
        raise ArgumentError(f"runner must be a LocalRunner, a DeviceRunner or an RPCRunner, not {runner!r}.")
    with closing(runner):
        if inputs is None:
            with suppress(ArgumentError):
                return (ones := filled_inputs(net, 1)), runner.run_remote(net._image, *net._match(ones)[::2])
            return (zeros := filled_inputs(net, 0)), runner.run_remote(net._image.unchecked(), *net._match(zeros)[::2])
        return inputs, runner.run_remote(net._image, *net._match(inputs)[::2])


def run_received(image: Image, bucket: int, arrays: Sequence[np.ndarray]) -> RunResult:
    """Run and time an image from another process. Its weights are copied, as pickling lost their alignment."""
    weights, tables = allocate(len(image.weights)), allocate(len(image.tables))
    weights[...], tables[...] = image.weights, image.tables
    net = Executor(replace(image, weights=weights, tables=tables))
    inputs = {each.name: array for each, array in zip(image.buckets[bucket].inputs, arrays, strict=True)}
    return RunResult(net.run(inputs), net.benchmark(inputs), net.profile(inputs))
