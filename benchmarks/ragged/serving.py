"""What runs in the engines' processes: each loads a model once, and serves requests of any size."""

import functools
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.engines import hold
from benchmarks.networks.loading import LOADERS, Call
from benchmarks.ragged.traffic import Shape, request

_served: list[tuple[str, Call]] = []


def load(engine: str, path: Path, name: str, threads: int) -> None:
    _served[:] = [(name, LOADERS[engine](path, {}, threads))]


def answer(shape: Shape) -> list[np.ndarray]:
    """It also makes this the request that `time_engines` times."""
    [(name, run)] = _served
    hold(call := functools.partial(run, request(name, shape)))
    return [np.array(output) for output in call()]


def serve(shapes: Sequence[Shape], repeats: int = 1) -> list[float]:
    """The seconds of each request; the least, if it is repeated."""
    [(name, run)], seconds = _served, []
    for inputs in [request(name, shape) for shape in shapes]:
        marks = [time.perf_counter()]
        for _ in range(repeats):
            run(inputs)
            marks.append(time.perf_counter())
        seconds.append(float(np.diff(marks).min()))
    return seconds
