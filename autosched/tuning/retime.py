"""The end of a network's tuning: its tasks' finalists are timed inside it.

A trial runs one layer again and again. In the network its input lies in another core's cache, or in none, and its
workspace is cold, so the order of close schedules may differ there, and every time is somewhat longer.
"""

from __future__ import annotations

import math
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

import numpy as np

from autosched.measure import network_timing
from autosched.measure.builder import LocalBuilder
from autosched.measure.runner import LocalRunner
from autosched.measure.trial import ATTEMPTS, Candidate
from autosched.process.failures import Killed, TimedOut
from autosched.process.worker import Worker, wait
from autosched.records.record import MeasureResult, Record
from autosched.records.writer import RecordToFile
from autosched.runtime.module import Module
from autosched.search.policy.history import History
from autosched.target import Hardware
from autosched.task import Task
from autosched.tuning.finalists import finalists

if TYPE_CHECKING:
    from autosched.tuning.options import TuningOptions
    from autosched.tuning.task_state import TaskState

_MOST_FINALISTS = 4
_LEAST_SHARE = 0.005  # of the network's time, for a task to have more than one
_LAPS = 12
_STARTING_S = 1.5
_CLEAR, _SHARE_TO_WIN = 0.995, 0.7
_TIMEOUT_S = 600.0

Lineup = Mapping[Task, Candidate]


class Outline(Protocol):
    """One bucket of a network."""

    calls: tuple[Task, ...]

    def course(self, lineups: Sequence[Mapping[Task, Module]], hardware: Hardware) -> network_timing.Course: ...


class Settlement:
    def __init__(
        self, outlines: Sequence[Outline], histories: Mapping[Task, History], hardware: Hardware, builder: LocalBuilder
    ) -> None:
        self._outlines, self._histories, self._hardware, self._builder = outlines, histories, hardware, builder
        self._counts = Counter(task for outline in outlines for task in outline.calls)

    def within(self, seconds: float) -> tuple[int, float]:
        """How many finalists a task can have in that time, and the time that they need. Zeros, if not even one."""
        if not all(history.best for history in self._histories.values()):
            return 0, 0.0
        costs = ((count, self._cost_s(count)) for count in range(_MOST_FINALISTS, 0, -1))
        return next(((count, cost) for count, cost in costs if cost <= seconds), (0, 0.0))

    def run(self, count: int, deadline: float) -> list[Record]:
        """A settled record for each task. Raises a `WorkerError` if the child fails, or is not done by `deadline`."""
        began = time.monotonic()
        with Worker("network timer", preload=[network_timing.__name__, "llvmlite.binding"]) as worker:
            worker.start()
            entries = self._built(count, deadline)
            if entries.keys() != self._histories.keys():
                raise TimedOut("its finalists could not all be built in time")
            depth = max(map(len, entries.values()))
            lineups = [{task: own[n if n < len(own) else 0] for task, own in entries.items()} for n in range(depth)]
            times = self._race(worker, lineups, deadline, depth / (depth + 2))
            winners = {task: own[_winner(times[task][: len(own)])] for task, own in entries.items()}
            lineup, place = lineups[0], 0
            if any(winners[task] is not lineup[task] for task in winners):
                # Layers affect their neighbours, so the winners must also win together.
                times = self._race(worker, [lineup, winners], deadline, 1)
                before, after = np.sum([times[task] * n for task, n in self._counts.items()], axis=0)
                if np.median(after / before) < 1:
                    lineup, place = winners, 1
        spent = (time.monotonic() - began) / len(lineup)
        costs = {task: (max(float(np.median(times[task][place])), 1e-9),) for task in lineup}
        return [(lineup[task].input, MeasureResult(costs[task], all_cost=spent, settled=True)) for task in lineup]

    @property
    def _latency(self) -> float:
        return sum(count * self._histories[task].latency for task, count in self._counts.items())

    def _entrants(self, count: int) -> dict[Task, int]:
        least = _LEAST_SHARE * self._latency
        return {task: count if n * self._histories[task].latency >= least else 1 for task, n in self._counts.items()}

    def _cost_s(self, count: int) -> float:
        builds = sum(n * self._histories[task].trial_s for task, n in self._entrants(count).items())
        runs = _LAPS * (count + 2 * (count > 1))
        return _STARTING_S + builds / self._builder.n_parallel + 1.2 * runs * self._latency

    def _built(self, count: int, deadline: float) -> dict[Task, list[Candidate]]:
        """Every task's first finalist is built before any second one, in case time runs out."""
        chosen = [finalists(self._histories[task], n) for task, n in self._entrants(count).items()]
        inputs = [own[n] for n in range(count) for own in chosen if n < len(own)]
        entries: defaultdict[Task, list[Candidate]] = defaultdict(list)
        for outcome in self._builder.build(inputs, deadline):
            if isinstance(outcome, Candidate):
                entries[outcome.input.task].append(outcome)
        return entries

    def _race(self, worker: Worker, lineups: Sequence[Lineup], deadline: float, share: float) -> dict[Task, np.ndarray]:
        """The mean seconds of each task's calls, as [lineup, lap], in a `share` of the time that is left."""
        modules = [{task: each.module for task, each in lineup.items()} for lineup in lineups]
        ample = _STARTING_S + 3 * _LAPS * len(lineups) * self._latency
        seconds = min(0.85 * share * (deadline - time.monotonic()), ample)
        calls: defaultdict[Task, list[np.ndarray]] = defaultdict(list)
        for outline in self._outlines:
            own = sum(self._histories[task].latency for task in outline.calls) / self._latency
            times = _laps(worker, outline.course(modules, self._hardware), own * seconds, deadline)
            for task, column in zip(outline.calls, np.moveaxis(times, -1, 0), strict=True):
                calls[task].append(column)
        laps = min(column.shape[1] for columns in calls.values() for column in columns)
        return {task: np.mean([column[:, :laps] for column in columns], axis=0) for task, columns in calls.items()}


def settlement_of(lanes: Sequence[TaskState], options: TuningOptions) -> Settlement | None:
    """For all the tasks of one network, timed here and recorded. A bare number of trials is so many records."""
    if options.num_measure_trials is not None and options.time_limit_s is None:
        return None
    is_recorded = any(isinstance(each, RecordToFile) for each in options.measure_callbacks or ())
    if not (lanes and is_recorded and isinstance(options.runner, LocalRunner)):
        return None
    first, histories = lanes[0].task, {lane.task.task: lane.history for lane in lanes}
    whole = {task for outline in first.network for task in outline.calls} == histories.keys()
    if not whole or any(lane.task.network is not first.network for lane in lanes):
        return None
    return Settlement(first.network, histories, first.target.hardware, options.builder)


def _laps(
    worker: Worker, course: network_timing.Course, seconds: float, deadline: float, attempt: int = 1
) -> np.ndarray:
    worker.submit(network_timing.race, course, seconds, timeout=_TIMEOUT_S)
    if not wait([worker], deadline):
        raise TimedOut("the time limit came first")
    try:
        return worker.result()
    except Killed:
        if attempt == ATTEMPTS:
            raise
    return _laps(worker, course, min(seconds, (deadline - time.monotonic()) / 2), deadline, attempt + 1)


def _winner(times: np.ndarray) -> int:
    """`times` are [finalist, lap]. The first stays unless another is faster in most laps."""
    ratios = np.maximum(times, 1e-9) / np.maximum(times[0], 1e-9)
    scores = np.where((ratios < 1).mean(axis=1) >= _SHARE_TO_WIN, np.median(ratios, axis=1), math.inf)
    return int(scores.argmin()) if scores.min() < _CLEAR else 0
