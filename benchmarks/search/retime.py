"""Winners side by side. The times that different runs recorded were taken minutes apart, and are the least of
many: they cannot be compared."""

import functools
import time
from collections.abc import Callable, Mapping

import numpy as np
from scipy.ndimage import median_filter

from benchmarks.engines import median_seconds

Timer = Callable[[float], float]
"""Runs for about so many seconds, and gives the median time of a call."""

_NEIGHBOURS = np.array([1, 1, 1, 0, 1, 1], bool)
"""The turns that tell how fast the machine was. With a turn's own time among them, small differences would vanish."""
_PASSES = 4


def timer(call: Callable[[], object]) -> Timer:
    return functools.partial(median_seconds, call)


def side_by_side(timers: Mapping[str, Timer], rounds: int, duration_s: float, pause_s: float = 0) -> dict[str, float]:
    """Turns are short and shuffled. With so many timers, the machine may change its speed many times within a round, so
    the ratios of `autosched.measure.paired` would not do.

    A pause lets the threads of one timer fall asleep before the next, if they are not the same threads.
    """
    names, rng = list(timers), np.random.default_rng(0)
    turns = np.concatenate([rng.permutation(len(names)) for _ in range(rounds)])
    seconds = []
    for n in turns:
        time.sleep(pause_s)
        seconds.append(timers[names[n]](duration_s))
    return dict(zip(names, at_one_speed(turns, np.array(seconds)).tolist()))


def at_one_speed(turns: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """The time of each number in `turns`, at the machine's median speed. Times and slowdowns are fitted alternately."""
    logs, slowdown = np.log(seconds), np.zeros(len(turns))
    for _ in range(_PASSES):
        own = np.array([np.median((logs - slowdown)[turns == n]) for n in range(turns.max() + 1)])
        slowdown = median_filter(logs - own[turns], footprint=_NEIGHBOURS, mode="mirror")
        slowdown -= np.median(slowdown)
    return np.exp(own)
