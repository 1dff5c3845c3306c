"""How often a candidate is run, and what time it is given.

A candidate takes turns with the task's best schedule (see `paired`). The best schedule thereby also shows whether the
machine is disturbed: no other program suffers so exactly as the candidate does.
"""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from autosched.measure import paired
from autosched.measure.paired import Rounds, Sampler

_MOST_SAMPLES = 11
_SAMPLES_FOR_RATIO = ((1.5, 2), (1.15, 3), (1.04, 5))
"""A candidate that looks so many times slower than the best is given so many samples."""
_LONG_S, _SAMPLES_IF_LONG = 0.1, 3
"""After sampling for so many seconds, a candidate gets no more than so many samples."""
_LEAD_TO_ACCEPT, _LEAD_TO_REJECT = 7, -6
"""Rounds won less twice those lost, while confirming. An equal candidate gets so far ahead once in thirty times."""
_MOST_CONFIRMING_SAMPLES, _CONFIRMING_S = 40, 0.3
_LARGE_GAIN = 0.9
_CLEAR_LOSS = 1.02
_FAR_SLOWER = 3.0
"""Times slower than the best: more than a disturbance or a cold start explains."""
_WORTH_SAVING = 20e-3
"""Seconds. A shorter run is cheap to repeat, and cannot stand alone: one page fault or late thread costs several ms."""


@dataclass(frozen=True, slots=True)
class SamplingPlan:
    """The user's settings. What is `None` adapts to the candidate."""

    number: int | None = None
    repeat: int | None = None
    sample_seconds: float | None = None
    budget: float = math.inf
    """Seconds that sampling may take at most."""

    def runs_per_sample(self, seconds: float) -> int:
        """Enough runs that the cost of a call, and of waking threads, does not show."""
        default = 1e-3 if self.number is None else 0.0
        length = default if self.sample_seconds is None else self.sample_seconds
        return max(self.number or 1, math.ceil(length / max(seconds, 1e-8)))

    def needs_no_samples(self, first_run: float, best: float) -> bool:
        adapts = self.number is None and self.repeat is None and self.sample_seconds is None
        return adapts and first_run > max(_FAR_SLOWER * best, _WORTH_SAVING)


@dataclass(frozen=True, slots=True)
class Timing:
    costs: tuple[float, ...]
    slowdown: float | None = None
    """How many times its recorded time the best schedule took meanwhile."""
    drift: float = 1.0
    """See `MeasureResult.drift`."""


def time_alone(candidate: Sampler, plan: SamplingPlan, clock: Callable[[], float]) -> Timing:
    """Times a task's first candidate."""
    rounds = paired.take_turns([candidate], lambda so_far, s: _goes_on(plan, len(so_far), _MOST_SAMPLES, s), clock)
    samples = [each[0] for each in rounds]
    return Timing(_costs(samples, statistics.median(samples), plan.repeat or 1))


def time_against(
    candidate: Sampler, best: Sampler, recorded: float, plan: SamplingPlan, clock: Callable[[], float]
) -> Timing:
    """The mean of the costs is less than `recorded`, the time on record for `best`, only if the candidate is faster."""
    pair, began = (candidate, best), clock()
    rounds = paired.take_turns(pair, lambda so_far, s: _goes_on(plan, len(so_far), _samples_wanted(so_far), s), clock)
    ratios = paired.ratios(rounds)
    wins, spent = paired.is_faster(ratios), clock() - began
    if wins and (affordable := int(min(_CONFIRMING_S, plan.budget - spent) / max(spent / len(rounds), 1e-9))) > 1:
        most = min(affordable, _MOST_CONFIRMING_SAMPLES)
        fresh = paired.take_turns(pair, lambda so_far, _: len(so_far) < most and _is_undecided(so_far), clock)
        wins, ratios = _confirmed(fresh, most, ratios)
        rounds = [*rounds, *fresh]
    ours, theirs = zip(*rounds)
    ratio, own = statistics.median_low(ratios), statistics.median(ours)
    if wins:
        # Its own time where that will do, so that the errors of a long line of winners do not add up.
        seconds, drift = (own, own / (ratio * recorded)) if own < recorded else (ratio * recorded, 1.0)
    else:
        seconds, drift = max(ratio, 1.001) * recorded, 1.0
    return Timing(_costs(ours, seconds, plan.repeat or 1), statistics.median(theirs) / recorded, drift)


def _confirmed(fresh: Rounds, most: int, earlier: list[float]) -> tuple[bool, list[float]]:
    """Whether a win holds on fresh samples, of which `most` were affordable; and the ratios to go by.

    Of many equal candidates, one in nine wins by luck. Each would lower the record, and draw more trials to its task.
    The samples that picked out a winner are biased in its favour, so its gain is taken from the fresh ones alone.
    """
    ratios = paired.ratios(fresh)
    if _lead(fresh) >= min(_LEAD_TO_ACCEPT, most / 2):
        return True, ratios
    ratios += earlier  # With too few fresh samples to make up for one stall, that must not undo a large gain.
    return most < _LEAD_TO_ACCEPT and paired.is_faster(ratios) and statistics.median(ratios) < _LARGE_GAIN, ratios


def _lead(rounds: Rounds) -> int:
    return sum(1 if ratio < 1 else -2 for ratio in paired.ratios(rounds))


def _is_undecided(rounds: Rounds) -> bool:
    return _LEAD_TO_REJECT < _lead(rounds) < _LEAD_TO_ACCEPT


def _samples_wanted(rounds: Rounds) -> int:
    ratios = paired.ratios(rounds)
    ratio = statistics.median_low(ratios)  # A disturbance only ever slows a run down.
    if ratio > 2 and rounds[-1][0] > _WORTH_SAVING:
        return 1
    losses = sum(each >= 1 for each in ratios)
    if losses > (1 - paired.SHARE_TO_WIN) * _MOST_SAMPLES or (losses == len(ratios) > 2 and ratio > _CLEAR_LOSS):
        return len(ratios)  # It can no longer win.
    return next((count for slower, count in _SAMPLES_FOR_RATIO if ratio > slower), _MOST_SAMPLES)


def _goes_on(plan: SamplingPlan, taken: int, wanted: int, elapsed: float) -> bool:
    if taken < (plan.repeat or 0):
        return True
    if elapsed * (taken + 1) / taken > plan.budget:
        return False
    return taken < (min(wanted, _SAMPLES_IF_LONG) if elapsed > _LONG_S else wanted)


def _costs(samples: Sequence[float], seconds: float, count: int) -> tuple[float, ...]:
    """The `count` most typical samples, scaled to a mean of `seconds`."""
    middle = statistics.median(samples)
    kept = sorted(samples, key=lambda sample: abs(sample - middle))[:count]
    mean = statistics.fmean(kept)
    return tuple(sample / mean * seconds for sample in kept)
