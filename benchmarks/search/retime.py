"""Winners side by side. The times that different runs recorded were taken at different moments, and are the least of
many: they cannot be compared."""

import functools
import operator
import statistics
import time
from collections.abc import Callable, Mapping

from benchmarks.engines import median_seconds

Timer = Callable[[float], float]
"""Runs for about so many seconds, and gives the median time of a call."""

_PAUSE_S = 0.02


def timer(call: Callable[[], object]) -> Timer:
    return functools.partial(median_seconds, call)


def side_by_side(timers: Mapping[str, Timer], rounds: int, duration_s: float) -> dict[str, float]:
    """For each, the median of its rounds, after taking out how fast the machine was for all in each round."""
    medians: dict[str, list[float]] = {name: [] for name in timers}
    for _ in range(rounds):
        for name, each in timers.items():
            time.sleep(_PAUSE_S)  # for the threads of the one before to fall asleep
            medians[name].append(each(duration_s))
    paces = [statistics.geometric_mean(each) for each in zip(*medians.values())]
    typical = statistics.median(paces)
    return {name: typical * statistics.median(map(operator.truediv, each, paces)) for name, each in medians.items()}
