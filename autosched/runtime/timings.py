"""Timing a call as a user makes it."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

_WARM_UP_S = 0.05
_DURATION_S = 0.5
_FEWEST, _MOST = 5, 10_000
_TURN_S, _FEWEST_ROUNDS, _MOST_ROUNDS = 0.15, 3, 9
_LONGEST_S = 4.0
"""A short call on another machine takes far longer to order than to run."""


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


def in_turns(calls: Sequence[Callable[[], object]]) -> list[float]:
    """The seconds of each call. A machine may change its speed, so their ratios are those of neighbouring turns."""
    rounds, end = list[list[float]](), time.monotonic() + _LONGEST_S
    while len(rounds) < _FEWEST_ROUNDS or (len(rounds) < _MOST_ROUNDS and time.monotonic() < end):
        rounds.append([time_calls(call, _TURN_S).median for call in calls])
    first = statistics.median(each[0] for each in rounds)
    return [first * statistics.median(each[n] / each[0] for each in rounds) for n in range(len(calls))]


def collect_timings(once: Callable[[], float], duration_s: float = _DURATION_S) -> Timings:
    """`once` makes a call, and gives its seconds."""
    end = time.monotonic() + _LONGEST_S
    spent = once()
    while spent < _WARM_UP_S and time.monotonic() < end - _LONGEST_S / 2:
        spent += once()
    results: list[float] = []
    spent = 0
    while len(results) < _FEWEST or (spent < duration_s and len(results) < _MOST and time.monotonic() < end):
        results.append(once())
        spent += results[-1]
    return Timings(tuple(results))
