"""Timing a call as a user makes it."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

_WARM_UP_S = 0.05
_DURATION_S = 0.5
_FEWEST, _MOST = 5, 10_000


@dataclass(frozen=True, slots=True)
class Timings:
    results: tuple[float, ...]
    """Seconds of each call."""

    @property
    def median(self) -> float:
        return statistics.median(self.results)

    @property
    def mean(self) -> float:
        return statistics.fmean(self.results)

    def __str__(self) -> str:
        return f"median {self.median * 1e3:.4g} ms, mean {self.mean * 1e3:.4g} ms, over {len(self.results)} calls"


def time_calls(call: Callable[[], object]) -> Timings:
    def once() -> float:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    spent = once()
    while spent < _WARM_UP_S:
        spent += once()
    results: list[float] = []
    spent = 0
    while len(results) < _FEWEST or (spent < _DURATION_S and len(results) < _MOST):
        results.append(once())
        spent += results[-1]
    return Timings(tuple(results))
