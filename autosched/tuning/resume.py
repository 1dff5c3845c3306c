"""Continuing from records: they go to the policy, and through it to the cost model, as if just measured."""

from __future__ import annotations

import math
import os
import time
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING

from autosched.backends.cpu.estimate.cycles import Setting
from autosched.errors import AutoschedError
from autosched.records import ansor
from autosched.records.best import nearest_best
from autosched.records.errors import notify
from autosched.records.machine import Machine, by_task_and_machine
from autosched.records.mismatch import explain_unmatched, some_tasks
from autosched.records.reader import FileName, FileNames, path_of, paths_of, read_all
from autosched.records.record import MeasureInput, Record
from autosched.schedule.schedule import Schedule
from autosched.search.policy.ansor import starting_points
from autosched.search.policy.history import History
from autosched.task import Task

if TYPE_CHECKING:
    from autosched.search.policy.sketch_policy import SketchPolicy
    from autosched.tuning.task import SearchTask

_OTHER = "of {}, which is not being tuned with those arguments"
_FEWEST_SHOWN = 8

# A policy may be preloaded, or used in several runs; whoever tunes with it next must know what it knows.
_histories: weakref.WeakKeyDictionary[SketchPolicy, History] = weakref.WeakKeyDictionary()


def history_of(policy: SketchPolicy) -> History:
    return _histories.setdefault(policy, History())


def forget(policy: SketchPolicy) -> None:
    _histories.pop(policy, None)


def teach(policy: SketchPolicy, records: Sequence[Record], seconds: float = math.inf) -> None:
    """Show a policy those of its task's records that it has not seen.

    Each takes a millisecond. Once `seconds` have passed, the slower ones only count in the task's history.
    """
    history, task, deadline = history_of(policy), policy.task.task, time.monotonic() + seconds
    new = {
        (inp.state_json, res.timestamp): (inp.for_task(task), res)
        for inp, res in records
        if not res.settled and (inp, res) not in history
    }
    shown, errors = set[tuple[str, float]](), []
    for key, (inp, res) in sorted(new.items(), key=lambda item: item[1][1].seconds):
        # A drift rescales all later times, so none can be left out.
        if len(shown) < _FEWEST_SHOWN or res.drift != 1 or time.monotonic() < deadline:
            try:
                inp.check()
                shown.add(key)
            except AutoschedError as error:
                errors.append(error)
                del new[key]
    for record in new.values():
        history.add(*record)
    if errors:
        notify(f"skipped {len(errors)} of the records of {some_tasks([task])}, which cannot be applied: {errors[0]}")
    if chosen := [record for key, record in new.items() if key in shown]:
        policy.observe([inp for inp, _ in chosen], [res for _, res in chosen])


class EarlierRuns:
    """What record files hold for some tasks. A file that does not exist yet holds nothing."""

    def __init__(self, filenames: FileNames, tasks: Sequence[SearchTask]) -> None:
        paths = [path for path in paths_of(filenames) if os.path.exists(path)]
        records, self._ansor = read_all(paths)
        self._groups = by_task_and_machine(records)
        keys = {key for task in tasks for key in task.ansor_keys}
        if others := ansor.unused((each for each in self._ansor if each.useless or each[:2] not in keys), _OTHER):
            notify(
                f"{', '.join(paths)}: some lines from TVM's auto_scheduler are of no use: {ansor.explained(others)}."
            )
        self._own = {(task.workload_key, Machine.of(task.target.hardware)) for task in tasks}
        by_machine: dict[Machine, list[Task]] = {}
        for task in tasks:
            by_machine.setdefault(Machine.of(task.target.hardware), []).append(task.task)
        for machine, its_tasks in by_machine.items():
            self._explain(", ".join(paths), machine, its_tasks)

    def records(self, task: SearchTask) -> list[Record]:
        """Those made on the task's own machine, with an algorithm that it allows."""
        own = self._groups.get(task.workload_key, {}).get(Machine.of(task.target.hardware), [])
        return [record for record in own if not record[0].is_ruled_out_for(task.task)]

    def starting_points(self, task: SearchTask) -> list[Schedule]:
        """For a task with no records of its own: a similar machine's best, and Ansor's. Their times mean nothing."""
        if self.records(task):
            return []
        hardware = task.target.hardware
        record = nearest_best(self._groups.get(task.workload_key, {}), Machine.of(hardware), task.task)
        lines = [line for line in self._ansor if not line.useless and line[:2] in task.ansor_keys]
        return [*([record[0].state] if record else []), *starting_points(lines, task.task, Setting(hardware))]

    def foreign_bests(self) -> list[MeasureInput]:
        """The best of every other task, and of these tasks on other machines."""
        bests = [
            min(records, key=lambda record: record[1].seconds)
            for key, machines in self._groups.items()
            for machine, records in machines.items()
            if (key, machine) not in self._own
        ]
        return [inp for inp, res in bests if not res.error_no]

    def _explain(self, source: str, target: Machine, tasks: Sequence[Task]) -> None:
        elsewhere: dict[Machine, list[Task]] = {}
        for task in tasks:
            if (machines := self._groups.get(task.key)) and target not in machines:
                elsewhere.setdefault(min(machines, key=target.distance), []).append(task)
        for machine, affected in elsewhere.items():
            notify(
                f"{source}: the records of {some_tasks(affected)} were made for {machine.differences(target)}. "
                "Their times do not count here, so tuning measures afresh."
            )
        # A file that is shared between models is no cause for a warning, unless it has nothing at all for this one.
        if not any(task.key in self._groups for task in tasks):
            explain_unmatched(source, tasks, (), self._groups, target)


class PreloadMeasuredStates:
    """One of a `SketchPolicy`'s `init_search_callbacks`: resumes its task from a record file, if that exists."""

    def __init__(self, filename: FileName) -> None:
        self.filename = path_of(filename)

    def callback(self, policy: SketchPolicy) -> None:
        policy.log_files.append(self.filename)
