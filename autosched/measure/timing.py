"""How often a candidate is run, and what time it is given.

A shared machine changes its speed from one second to the next, so a candidate is not judged by the clock alone. Its
samples alternate with samples of the task's best schedule, and what counts is the ratio of neighbours. The best
schedule thereby also serves as the probe that tells a bad moment: no other program suffers so exactly as the
candidate does.
"""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass

Sampler = Callable[[], float]
"""Runs a program for a moment, and gives the seconds of one run."""

FINALIST_SAMPLES = 11
_LEAST_FINALIST_SAMPLES = 3
_SAMPLES_FOR_RATIO = ((1.5, 2), (1.15, 3), (1.04, 5))
"""A candidate that looks so many times slower than the best is given so many samples."""
_SHARE_TO_WIN = 0.7
"""Of its samples, a winner is faster than its neighbour in so many."""
_LEAD_TO_WIN, _LEAD_TO_LOSE = 7, -6
"""In a rematch, where a lost pair counts twice. An equal candidate gets so far ahead once in thirty times."""
_MOST_REMATCH_SAMPLES, _REMATCH_SECONDS = 40, 0.3
_LARGE_GAIN = 0.9
_CLEAR = 1.02
_HOPELESS = 3.0
"""Times slower than the best: more than a bad moment or a cold start explains."""
_WORTH_SAVING = 20e-3
"""Seconds. A shorter run is cheap to repeat, and cannot stand alone: one page fault or late thread costs several ms."""
_PATIENCE = 0.1
"""Seconds of sampling, after which a long-running candidate gets no more than the least number."""


@dataclass(frozen=True, slots=True)
class SamplingPlan:
    """The user's wishes; `None` adapts."""

    number: int | None = None
    repeat: int | None = None
    sample_seconds: float | None = None
    budget: float = math.inf
    """Seconds that sampling may take at most."""

    def runs_per_sample(self, seconds: float) -> int:
        """Enough that the cost of a call, and of waking threads, does not show."""
        default = 1e-3 if self.number is None else 0.0
        length = default if self.sample_seconds is None else self.sample_seconds
        return max(self.number or 1, math.ceil(length / max(seconds, 1e-8)))

    def is_hopeless(self, first_run: float, best: float) -> bool:
        adapts = self.number is None and self.repeat is None and self.sample_seconds is None
        return adapts and first_run > max(_HOPELESS * best, _WORTH_SAVING)


@dataclass(frozen=True, slots=True)
class Timing:
    costs: tuple[float, ...]
    pace: float | None = None
    """How many times its recorded time the best schedule took meanwhile."""
    drift: float = 1.0
    """See `MeasureResult.drift`."""


def time_alone(candidate: Sampler, plan: SamplingPlan, clock: Callable[[], float]) -> Timing:
    """For a task's first candidate."""
    samples: list[float] = []
    began = clock()
    while not samples or _goes_on(plan, len(samples), FINALIST_SAMPLES, clock() - began):
        samples.append(candidate())
    return Timing(_costs(samples, statistics.median(samples), plan.repeat or 1))


def time_against(
    candidate: Sampler, best: Sampler, recorded: float, plan: SamplingPlan, clock: Callable[[], float]
) -> Timing:
    """The mean of the costs is less than `recorded`, the time on record for `best`, only if the candidate is faster."""
    ours: list[float] = []
    theirs: list[float] = []

    def pair() -> float:
        ours.append(candidate())
        theirs.append(best())
        return ours[-1] / theirs[-1]

    began = clock()
    ratios = [pair()]
    while _goes_on(plan, len(ratios), _samples_deserved(ratios, ours[-1]), clock() - began):
        ratios.append(pair())
    wins, spent = _is_ahead(ratios), clock() - began
    if wins and (affordable := int(min(_REMATCH_SECONDS, plan.budget - spent) / max(spent / len(ratios), 1e-9))) > 1:
        wins, ratios = _rematch(pair, min(affordable, _MOST_REMATCH_SAMPLES), ratios)
    ratio, own = statistics.median_low(ratios), statistics.median(ours)
    if wins:
        # Its own time where that will do, lest the errors of a long line of winners add up.
        seconds, drift = (own, own / (ratio * recorded)) if own < recorded else (ratio * recorded, 1.0)
    else:
        seconds, drift = max(ratio, 1.001) * recorded, 1.0
    return Timing(_costs(ours, seconds, plan.repeat or 1), statistics.median(theirs) / recorded, drift)


def _rematch(pair: Callable[[], float], most: int, earlier: list[float]) -> tuple[bool, list[float]]:
    """Whether a win holds on fresh samples, and the ratios to go by.

    Of many equal candidates, one in nine wins by luck. Each would lower the record, and draw more trials to its task.
    The samples that picked out a winner flatter it, so its gain is taken from the fresh ones alone.
    """
    ratios: list[float] = []
    lead = 0
    while _LEAD_TO_LOSE < lead < _LEAD_TO_WIN and len(ratios) < most:
        ratios.append(pair())
        lead += 1 if ratios[-1] < 1 else -2
    if lead >= min(_LEAD_TO_WIN, most / 2):
        return True, ratios
    ratios += earlier  # A rematch too short to make up for one stall must not undo a large gain.
    return most < _LEAD_TO_WIN and _is_ahead(ratios) and statistics.median(ratios) < _LARGE_GAIN, ratios


def _is_ahead(ratios: list[float]) -> bool:
    return sum(each < 1 for each in ratios) >= _SHARE_TO_WIN * len(ratios)


def _samples_deserved(ratios: list[float], seconds: float) -> int:
    ratio = statistics.median_low(ratios)  # A disturbance only ever slows a run down.
    if ratio > 2 and seconds > _WORTH_SAVING:
        return 1
    losses = sum(each >= 1 for each in ratios)
    if losses > (1 - _SHARE_TO_WIN) * FINALIST_SAMPLES or (losses == len(ratios) > 2 and ratio > _CLEAR):
        return len(ratios)  # It can no longer win.
    return next((count for slower, count in _SAMPLES_FOR_RATIO if ratio > slower), FINALIST_SAMPLES)


def _goes_on(plan: SamplingPlan, taken: int, deserved: int, elapsed: float) -> bool:
    if taken < (plan.repeat or 0):
        return True
    if elapsed * (taken + 1) / taken > plan.budget:
        return False
    return taken < (min(deserved, _LEAST_FINALIST_SAMPLES) if elapsed > _PATIENCE else deserved)


def _costs(samples: list[float], seconds: float, count: int) -> tuple[float, ...]:
    """The `count` most typical samples, scaled to a mean of `seconds`."""
    middle = statistics.median(samples)
    kept = sorted(samples, key=lambda sample: abs(sample - middle))[:count]
    mean = statistics.fmean(kept)
    return tuple(sample / mean * seconds for sample in kept)
