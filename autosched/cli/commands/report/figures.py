"""What a report says, worked out from the records."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from autosched.backends.backend import backend_of
from autosched.errors import AutoschedError
from autosched.measure import roofline
from autosched.measure.drift import at_latest_speed
from autosched.measure.runner import LocalRunner
from autosched.records.best import fastest
from autosched.records.machine import Machine, by_task_and_machine
from autosched.records.record import Record
from autosched.search.model import prior
from autosched.search.policy.history import History
from autosched.target import Hardware, Setting, why_not_runnable
from autosched.target.cores import usable_cpus
from autosched.target.machine import model_name

_PAUSE_S = 60.0
"""A longer gap between two trials lies between two runs."""
_MOST_PREDICTED = 2000


@dataclass(frozen=True)
class TaskFigures:
    desc: str
    count: float
    flop_ct: float
    moved_bytes: int
    trials: list[Record]
    best: Record | None
    roofline_s: float | None

    @property
    def total_s(self) -> float:
        return self.count * self.best[1].seconds if self.best else 0.0


@dataclass(frozen=True)
class RecordedRun:
    """All that was measured on one machine."""

    hardware: Hardware
    tasks: list[TaskFigures]
    peak_flops: float | None

    @property
    def trials(self) -> int:
        return sum(len(task.trials) for task in self.tasks)

    @property
    def failures(self) -> dict[str, tuple[int, str]]:
        """For each cause, the count and the first message."""
        failed = [res for task in self.tasks for _, res in task.trials if res.error_no]
        messages = {res.error_no.cause: res.error_msg for res in reversed(failed)}
        return {cause: (n, messages[cause]) for cause, n in Counter(res.error_no.cause for res in failed).most_common()}

    def progress(self) -> tuple[list[float], list[float]]:
        """Seconds of tuning, and the sum of the tasks' best trials then, from when every task has one."""
        events = sorted(
            (res.timestamp, n, m) for n, task in enumerate(self.tasks) for m, (_, res) in enumerate(task.trials)
        )
        histories, costs = [History() for _ in self.tasks], [math.inf if task.best else 0.0 for task in self.tasks]
        clock, last, points = 0.0, -math.inf, []
        for timestamp, n, m in events:
            inp, res = self.tasks[n].trials[m]
            clock, last = clock + (timestamp - last if timestamp - last < _PAUSE_S else res.all_cost), timestamp
            histories[n].add(inp, res)
            if histories[n].best:
                costs[n] = self.tasks[n].count * histories[n].latency
            if 0 < (total := sum(costs)) < math.inf:
                points.append((clock, total))
        return [each[0] for each in points], [each[1] for each in points]

    def predictions(self) -> tuple[np.ndarray, np.ndarray]:
        """The shipped prior's times and the measured ones, each as a share of its task's median."""
        pairs = [np.empty((2, 0))]
        for task in self.tasks:
            seconds = at_latest_speed(res for _, res in task.trials)
            chosen = np.isfinite(seconds).nonzero()[0][:: self.trials // _MOST_PREDICTED + 1]
            if len(chosen) > 1:
                setting = Setting(self.hardware, task.trials[0][0].weight_bytes)
                try:
                    batch = prior.batch_of_schedules([task.trials[n][0].state for n in chosen], setting)
                except AutoschedError:  # an edited record
                    continue
                pair = np.stack([prior.predict(backend_of(self.hardware), batch), seconds[chosen]])
                pairs.append(pair / np.median(pair, axis=1, keepdims=True))
        predicted, measured = np.concatenate(pairs, axis=1)
        return predicted, measured


def by_machine(records: Sequence[Record]) -> list[RecordedRun]:
    groups: dict[Machine, list[list[Record]]] = {}
    for machines in by_task_and_machine(records).values():
        for machine, own in machines.items():
            groups.setdefault(machine, []).append(own)
    return list(map(_run, groups.values()))


def _run(groups: Sequence[list[Record]]) -> RecordedRun:
    hardware = groups[0][0][0].hardware
    here = hardware.model == model_name() and not why_not_runnable(hardware) and hardware.num_cores <= usable_cpus()
    tasks = []
    with closing(LocalRunner()) as runner:
        peak = runner.peak_flops(hardware) if here else None
        for records in groups:
            inp, definition = records[-1][0], records[-1][0].task.definition
            trials = [record for record in records if not record[1].settled]
            bound = runner.roofline_s(hardware, definition) if here else None
            moved = sum(roofline.traffic(definition))
            desc = inp.task.desc or inp.task.key
            count = max(each.count for each, _ in records)
            tasks.append(TaskFigures(desc, count, definition.flop_ct, moved, trials, fastest(records), bound))
    return RecordedRun(hardware, sorted(tasks, key=lambda task: -task.total_s), peak)
