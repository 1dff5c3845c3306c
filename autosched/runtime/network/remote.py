"""A network's visit to a runner's machine, where it is run and timed."""

from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from autosched.errors import ArgumentError
from autosched.runtime.memory import allocate
from autosched.runtime.network.image import Image, Visit
from autosched.runtime.network.network import Inputs, Network, filled


def visit(net: Network, runner: Any, inputs: Inputs | None = None) -> tuple[Inputs, Visit]:
    """Run and time a network on a runner's machine. Also gives the inputs, which may have been made up."""
    if isinstance(runner, type) or not hasattr(runner, "visit"):
        raise ArgumentError(f"runner must be a LocalRunner, a DeviceRunner or an RPCRunner, not {runner!r}.")
    with closing(runner):
        if inputs is None:
            with suppress(ArgumentError):
                return (ones := filled(net, 0, 1)), runner.visit(net._image, *net._match(ones))
            return (zeros := filled(net, 0, 0)), runner.visit(net._image.unchecked(), *net._match(zeros))
        return inputs, runner.visit(net._image, *net._match(inputs))


def visit_here(image: Image, bucket: int, arrays: Sequence[np.ndarray]) -> Visit:
    """For an image from another process, whose weights have lost their alignment on the way."""
    weights, tables = allocate(len(image.weights)), allocate(len(image.tables))
    weights[...], tables[...] = image.weights, image.tables
    net = Network(replace(image, weights=weights, tables=tables))
    inputs = {each.name: array for each, array in zip(image.buckets[bucket].inputs, arrays, strict=True)}
    return Visit(net.run(inputs), net.benchmark(inputs), net.profile(inputs))
