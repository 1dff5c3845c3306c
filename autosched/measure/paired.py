"""Paired timing: programs take turns, and are compared by their ratios within each round.

A shared machine changes its speed from one second to the next, so only neighbouring times can be compared.
"""

import functools
import math
import statistics
import time
from collections.abc import Callable, Sequence

from autosched.runtime import timings

Sampler = Callable[[], float]
"""Runs a program briefly, and gives the seconds of one run."""
Rounds = Sequence[Sequence[float]]
"""Seconds, as [round][program]."""
GoesOn = Callable[[Rounds, float], bool]
"""Whether to take another round, given the rounds so far and the seconds that they took."""

SHARE_TO_WIN = 0.7
"""A program counts as faster than another if it is so in this share of the rounds."""
_TURN_S, _FEWEST_ROUNDS, _MOST_ROUNDS, _LONGEST_S = 0.15, 3, 9, 4.0
_PAUSE_S, _MOST_PAUSES = 0.02, 10


def take_turns(samplers: Sequence[Sampler], goes_on: GoesOn, clock: Callable[[], float] | None = None) -> Rounds:
    """Takes at least one round. The clock is `time.monotonic` by default."""
    clock = clock or time.monotonic
    rounds, began = list[list[float]](), clock()
    while not rounds or goes_on(rounds, clock() - began):
        rounds.append([sample() for sample in samplers])
    return rounds


def at_least(fewest: int, *, most: float = math.inf, within_s: float = 0) -> GoesOn:
    """After the `fewest` rounds, goes on while another one fits into the time."""
    return lambda rounds, spent: len(rounds) < fewest or (len(rounds) < most and spent + spent / len(rounds) < within_s)


def ratios(rounds: Rounds, program: int = 0, other: int = 1) -> list[float]:
    """One program's time over another's, in each round."""
    return [each[program] / each[other] for each in rounds]


def is_faster(ratios: Sequence[float]) -> bool:
    return sum(each < 1 for each in ratios) >= SHARE_TO_WIN * len(ratios)


def typical(rounds: Rounds) -> list[float]:
    """Each program's seconds: the first one's median, and for the others their median ratio to it."""
    first = statistics.median(each[0] for each in rounds)
    return [first * statistics.median(ratios(rounds, n, 0)) for n in range(len(rounds[0]))]


def calls_in_turns(calls: Sequence[Callable[[], object]], seconds: float = math.inf) -> Rounds:
    """Times calls as a user makes them, within `seconds` if the fewest rounds allow it."""
    seconds = min(seconds, _LONGEST_S)
    turn_s = min(_TURN_S, seconds / (2 * _MOST_ROUNDS * len(calls)))  # half is for warming up and pausing
    samplers = [functools.partial(_time_when_idle, call, turn_s) for call in calls]
    return take_turns(samplers, at_least(_FEWEST_ROUNDS, most=_MOST_ROUNDS, within_s=seconds))


def _time_when_idle(call: Callable[[], object], seconds: float) -> float:
    """Waits for the process to fall idle first: an engine's threads spin for a while after its last call."""
    for _ in range(_MOST_PAUSES):
        used = time.process_time()
        time.sleep(_PAUSE_S)
        if time.process_time() - used < _PAUSE_S / 10:
            break
    return timings.time_calls(call, seconds).median
