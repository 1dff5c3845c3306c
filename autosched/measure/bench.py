"""Checking and timing a candidate, in the runner's child."""

from __future__ import annotations

import dataclasses
import functools
import math
import statistics
import time

from autosched.measure.check.fixture import Fixture
from autosched.measure.gpu import loaded_here
from autosched.measure.loaded import AtAllSizes, Job, Load
from autosched.measure.ring import Ring
from autosched.measure.timing import SamplingPlan, Timing, time_against, time_alone
from autosched.process.budget import memory_budget
from autosched.task import Task

_FIXTURE_BYTES = min(1 << 30, memory_budget() // 4)
"""The tasks that were measured longest ago are dropped beyond this, and prepared again when they are next measured."""
_MAY_BE_CHOSEN = 1.5  # times the best one's time


class Bench:
    def __init__(self) -> None:
        self.load: Load = loaded_here
        self._fixtures: dict[object, Fixture] = {}
        self._ring: Ring | None = None
        self._best: tuple[AtAllSizes, float] | None = None

    @property
    def _fixture(self) -> Fixture:
        return next(reversed(self._fixtures.values()))

    def select(self, key: object, cold_bytes: int, task: Task | None) -> bool:
        """Make a task the current one. False if it is not known, and must be given as `task`."""
        if task is None and key not in self._fixtures:
            return False
        self._best = None
        fixture = self._fixtures.pop(key) if task is None else Fixture.of(task)
        while self._fixtures and sum(each.nbytes for each in (fixture, *self._fixtures.values())) > _FIXTURE_BYTES:
            self._make_room()
        self._fixtures[key] = fixture
        if cold_bytes != (self._ring.nbytes if self._ring else 0):
            self._ring = Ring(cold_bytes) if cold_bytes else None
        return True

    def set_best(self, job: Job, recorded: float) -> None:
        best = AtAllSizes(self.load, job, self._fixture, self._ring)
        best.check()
        self._best = best, recorded

    def trial(self, job: Job, plan: SamplingPlan) -> Timing:
        """Check a candidate, and time it against the best one if that has been set."""
        began = time.monotonic()
        best, recorded = self._best or (None, math.inf)
        candidate = AtAllSizes(self.load, job, self._fixture, self._ring)
        first_run = candidate.check()
        plan = dataclasses.replace(plan, budget=plan.budget - (time.monotonic() - began))
        if plan.needs_no_samples(first_run, recorded) or (3 * first_run > plan.budget and not plan.repeat):
            return Timing((first_run,))
        hard_cases = self._fixture.hard_cases
        plan = dataclasses.replace(plan, budget=plan.budget - len(hard_cases) * first_run)
        sample = functools.partial(candidate.sample, plan, best)
        if best is None:
            timing = time_alone(sample, plan, time.monotonic)
        else:
            timing = time_against(sample, functools.partial(best.sample, plan), recorded, plan, time.monotonic)
        if statistics.fmean(timing.costs) < recorded:
            candidate.check()  # A race between threads, or a need for fresh scratch memory, may show only now.
        for case in hard_cases if statistics.fmean(timing.costs) < _MAY_BE_CHOSEN * recorded else ():
            self.load(job, case, None).check()
        return timing

    def _make_room(self) -> None:
        """Packing again is cheaper than evaluating again."""
        if not any(fixture.forget_packings() for fixture in self._fixtures.values()):
            del self._fixtures[next(iter(self._fixtures))]


_BENCH = Bench()
"""The one bench of a runner's child. The parent calls the functions below there, and it lasts from call to call."""


def load_with(load: Load) -> None:
    _BENCH.load = load


def select(key: object, cold_bytes: int, task: Task | None = None) -> bool:
    return _BENCH.select(key, cold_bytes, task)


def set_best(job: Job, recorded: float) -> None:
    _BENCH.set_best(job, recorded)


def trial(job: Job, plan: SamplingPlan) -> Timing:
    return _BENCH.trial(job, plan)
