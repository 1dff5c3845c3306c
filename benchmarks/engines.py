"""Timing several engines fairly: each in a process of its own, in alternating rounds."""

from __future__ import annotations

import functools
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np
import psutil

from autosched.measure.paired import at_least, take_turns

_PAUSE_S = 0.005
_timed: list[Callable[[], object]] = []


class Engine:
    """A process that holds one thing to time. Between its turns it is suspended, since idle thread pools spin."""

    def __init__(self, threads: int) -> None:
        # Some machines pin OpenBLAS to old, slow kernels through these.
        for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
            os.environ.pop(name, None)
        self.threads, before = threads, dict(os.environ)
        os.environ.update({f"{pool}_NUM_THREADS": str(threads) for pool in ("OMP", "OPENBLAS", "MKL", "NUMBA")})
        try:
            self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            self.process = psutil.Process(self._pool.submit(os.getpid).result())
        finally:
            os.environ.clear()
            os.environ.update(before)

    def __enter__(self) -> Engine:
        return self

    def __exit__(self, *exception: object) -> None:
        if self.process.is_running():
            self.process.kill()
        self._pool.shutdown()

    def call(self, function: Callable[..., Any], *args: object) -> Any:
        self.process.resume()
        try:
            return self._pool.submit(function, *args).result()
        finally:
            if self.process.is_running():
                self.process.suspend()


def hold(run: Callable[[], object]) -> None:
    """In an engine's process: makes `run` the call that `time_engines` times."""
    _timed[:] = [run]


def median_seconds(run: Callable[[], object], duration_s: float) -> float:
    """The median time of a call, after a warm-up of a quarter of the duration. Without a duration, of one call."""
    for least, limit in ((1, duration_s / 4), (3, duration_s)) if duration_s else ((1, 0),):
        times: list[float] = []
        end = time.perf_counter() + limit
        while len(times) < least or time.perf_counter() < end:
            started = time.perf_counter()
            run()
            times.append(time.perf_counter() - started)
    return statistics.median(times)


def _time_held(duration_s: float) -> float:
    return median_seconds(_timed[0], duration_s)


def _sample(engine: Engine, duration_s: float) -> float:
    time.sleep(_PAUSE_S)
    return engine.call(_time_held, duration_s)


def time_engines(
    engines: Mapping[str, Engine],
    rounds: int,
    duration_s: float,
    probes: Mapping[str, Callable[[], float]] | None = None,
) -> dict[str, dict[str, Any]]:
    """For each engine, the median of its rounds' medians, and their spread as a share of it.

    `probes` take their turns too, so that a limit and what it is compared with meet the same machine speed.
    """
    samplers = dict(probes or {})
    samplers |= {name: functools.partial(_sample, engine, duration_s) for name, engine in engines.items()}
    with on_one_processor(engines.values()):
        seconds = take_turns(list(samplers.values()), at_least(rounds))
    medians = {name: [each[n] for each in seconds] for n, name in enumerate(samplers)}
    return {
        name: {
            "seconds": (middle := statistics.median(each)),
            "spread": (max(each) - min(each)) / middle,
            "rounds": each,
        }
        for name, each in medians.items()
    }


def times_as_long(timing: Mapping[str, Any], other: Mapping[str, Any], rounds: Sequence[int] = ()) -> float:
    """The median of the rounds' ratios. Where a machine has two speeds, two medians may each fall on another one."""
    return statistics.median(timing["rounds"][n] / other["rounds"][n] for n in rounds or range(len(other["rounds"])))


def fastest_peer(timings: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    ratios = {name: times_as_long(each, timings["autosched"]) for name, each in timings.items() if name != "autosched"}
    peer = min(ratios, key=ratios.__getitem__, default=None)
    return {"fastest_peer": peer, "ratio": ratios[peer] if peer else None}


@contextmanager
def on_one_processor(engines: Collection[Engine]) -> Iterator[None]:
    """Engines of one thread all get the same: on a shared host, each processor has neighbours of its own."""
    own = psutil.Process()
    if not hasattr(own, "cpu_affinity") or any(engine.threads > 1 for engine in engines):
        yield
        return
    allowed, processes = own.cpu_affinity(), [own, *(engine.process for engine in engines)]
    try:
        for process in processes:
            process.cpu_affinity([allowed[0]])
        yield
    finally:
        for process in processes:
            process.cpu_affinity(allowed)


def relative_error(outputs: Sequence[np.ndarray], reference: Sequence[np.ndarray]) -> float:
    """The largest error as a share of the largest value, in the worst output. Infinite for a NaN."""
    errors = [
        np.abs(np.asarray(got, np.float64).reshape(want.shape) - want).max() / (np.abs(want).max() or 1.0)
        for got, want in zip(outputs, reference, strict=True)
    ]
    return float(np.nan_to_num(errors, nan=np.inf, posinf=np.inf).max())
