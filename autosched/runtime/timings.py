"""Timing a call as a user makes it."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

_WARM_UP_S = 0.05
_DURATION_S = 0.5
_FEWEST, _MOST = 5, 10_000
_TURN_S, _FEWEST_ROUNDS, _MOST_ROUNDS = 0.15, 3, 9
_PAUSE_S, _MOST_PAUSES = 0.02, 10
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
    """The seconds of each call."""
    return typical(turns(calls))


def turns(calls: Sequence[Callable[[], object]], seconds: float = math.inf) -> list[list[float]]:
    """Seconds, as [round, call], within `seconds` if the fewest rounds allow it."""
    rounds, began, seconds = list[list[float]](), time.monotonic(), min(seconds, _LONGEST_S)
    turn_s = min(_TURN_S, seconds / (2 * _MOST_ROUNDS * len(calls)))  # half is for warming up and pausing
    while len(rounds) < _FEWEST_ROUNDS or (
        len(rounds) < _MOST_ROUNDS and (time.monotonic() - began) * (1 + 1 / len(rounds)) < seconds
    ):
        rounds.append([_turn(call, turn_s) for call in calls])
    return rounds


def typical(rounds: Sequence[Sequence[float]]) -> list[float]:
    """Each call's seconds. A machine may change its speed, so their ratios are those of neighbouring turns."""
    first = statistics.median(each[0] for each in rounds)
    return [first * statistics.median(each[n] / each[0] for each in rounds) for n in range(len(rounds[0]))]


def _turn(call: Callable[[], object], seconds: float) -> float:
    """First the process must fall idle: an engine's threads spin for a while after its last call."""
    for _ in range(_MOST_PAUSES):
        used = time.process_time()
        time.sleep(_PAUSE_S)
        if time.process_time() - used < _PAUSE_S / 10:
            break
    return time_calls(call, seconds).median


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
