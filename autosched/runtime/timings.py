"""Timing a call as a user makes it."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

_WARM_UP_S = 0.05
_DURATION_S = 0.5
_FEWEST, _MOST = 5, 10_000
_LONGEST_S = 4.0
"""A short call on another machine takes far longer to request than to run."""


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


def time_calls(call: Callable[[], object], duration_s: float = _DURATION_S) -> Timings:
    def once() -> float:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    return collect_timings(once, duration_s)


def collect_timings(once: Callable[[], float], duration_s: float = _DURATION_S) -> Timings:
    """`once` makes a call, and gives its seconds. In a short time, even a slow call is made only a few times."""
    end, fewest = time.monotonic() + _LONGEST_S, max(1, _FEWEST * min(1, duration_s / _DURATION_S))
    spent = once()
    while spent < min(_WARM_UP_S, duration_s / 2) and time.monotonic() < end - _LONGEST_S / 2:
        spent += once()
    results: list[float] = []
    spent = 0
    while len(results) < fewest or (spent < duration_s and len(results) < _MOST and time.monotonic() < end):
        results.append(once())
        spent += results[-1]
    return Timings(tuple(results))
