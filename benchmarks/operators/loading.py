"""What runs in the engines' processes: each finds its fastest right way to compute a case, and holds it."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import autosched
from autosched.te.definition import define
from benchmarks.engines import hold, median_seconds, relative_error
from benchmarks.limits import target_text
from benchmarks.operators.case import Case, Way
from benchmarks.operators.suite import CASES

TOLERANCE = 1e-4
# Libraries add long float32 sums in one chain, and that shall not disqualify them.
_PEER_TOLERANCE = 2e-3
_TRYOUT_S = 0.04
_ALIGNMENT = 64


def task_of(case: Case, threads: int) -> autosched.SearchTask:
    return autosched.SearchTask(case.define, target=target_text(threads), desc=case.name)


def inputs_of(case: Case) -> list[np.ndarray]:
    """Seeded, and aligned to a cache line for every engine alike, as NumPy's own alignment is luck."""
    rng = np.random.default_rng(0)
    arrays = [_aligned(arg.shape) for arg in define(case.define()).args if arg.role != "output"]
    for array in arrays:
        rng.standard_normal(dtype=np.float32, out=array)
    return arrays


def load_engine(engine: str, name: str, threads: int, records: Path, reference: np.ndarray) -> dict[str, Any] | None:
    """The way that the engine will be timed, and its error. None if it cannot compute the case."""
    case, tried = CASES[name], []
    inputs = inputs_of(case)
    ours = engine == "autosched"
    for way in _our_ways(case, threads, records, inputs) if ours else case.peers[engine](threads, *inputs):
        error = relative_error([way.arrange(np.asarray(way.run()))], [reference])
        if error > (TOLERANCE if ours else _PEER_TOLERANCE):
            raise AssertionError(f"{engine} ({way.name}) computes {name} with an error of {error:.2g}")
        tried.append((median_seconds(way.run, _TRYOUT_S), error, way))
    if not tried:
        return None
    _, error, way = min(tried, key=lambda attempt: attempt[0])
    hold(way.run)
    return {"way": way.name, "error": error}


def _our_ways(case: Case, threads: int, records: Path, inputs: list[np.ndarray]) -> Iterator[Way]:
    task = task_of(case, threads)
    *args, result = task.compute_dag.args
    kernel = task.compile(records=records if records.exists() else None)
    bound = kernel.bind(**{arg.label: x for arg, x in zip(args, inputs) if arg.role == "constant"})
    variables, out = [x for arg, x in zip(args, inputs) if arg.role != "constant"], _aligned(result.shape)

    def run() -> np.ndarray:
        bound(*variables, out)
        return out

    yield Way("tuned", run)


def _aligned(shape: tuple[int, ...]) -> np.ndarray:
    size = 4 * int(np.prod(shape))
    raw = np.zeros(size + _ALIGNMENT, np.uint8)
    return raw[-raw.ctypes.data % _ALIGNMENT :][:size].view(np.float32).reshape(shape)
