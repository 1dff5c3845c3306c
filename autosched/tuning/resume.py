"""Continuing from records: they go to the policy, and through it to the cost model, as if just measured."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Sequence

from autosched.errors import AutoschedError
from autosched.records import ansor
from autosched.records.best import fastest
from autosched.records.errors import notify
from autosched.records.machine import Machine, by_task_and_machine
from autosched.records.mismatch import explain_unmatched, some_tasks
from autosched.records.outdated import predecessors
from autosched.records.paths import FileName, FileNames, path_of, paths_of
from autosched.records.reader import read_all
from autosched.records.record import Record
from autosched.records.writer import RecordToFile
from autosched.schedule.schedule import Schedule
from autosched.search.policy.ansor import starting_points
from autosched.search.policy.sketch_policy import SketchPolicy
from autosched.search.policy.task import TargetedTask
from autosched.search.policy.transfer import adapted
from autosched.target import Setting
from autosched.task import Task

_OTHER = "of {}, which is not being tuned with those arguments"
_FEWEST_OBSERVED = 8


def replay(policy: SketchPolicy, records: Sequence[Record], seconds: float = math.inf) -> None:
    """Give a policy those of its task's records that it has not seen.

    Each takes a millisecond. Once `seconds` have passed, the slower ones only count in the task's history.
    """
    history, task, deadline = policy.history, policy.task.task, time.monotonic() + seconds
    new = {
        (inp.state_json, res.timestamp): (inp.for_task(task), res)
        for inp, res in records
        if not res.settled and (inp, res) not in history
    }
    observed, errors = set[tuple[str, float]](), []
    for key, (inp, res) in sorted(new.items(), key=lambda item: item[1][1].seconds):
        # A drift rescales all later times, so none can be left out.
        if len(observed) < _FEWEST_OBSERVED or res.drift != 1 or time.monotonic() < deadline:
            try:
                inp.check()
                observed.add(key)
            except AutoschedError as error:
                errors.append(error)
                del new[key]
    for record in new.values():
        history.add(*record)
    if errors:
        notify(f"skipped {len(errors)} of the records of {some_tasks([task])}, which cannot be applied: {errors[0]}")
    if chosen := [record for key, record in new.items() if key in observed]:
        policy.observe([inp for inp, _ in chosen], [res for _, res in chosen])


class EarlierRuns:
    """What record files hold for some tasks. A file that does not exist yet holds nothing."""

    def __init__(self, filenames: FileNames, tasks: Sequence[TargetedTask]) -> None:
        paths = [path for path in paths_of(filenames) if os.path.exists(path)]
        records, self._ansor = read_all(paths)
        self._groups = by_task_and_machine(records)
        keys = {key for task in tasks for key in task.ansor_keys}
        if others := ansor.unused((each for each in self._ansor if each.useless or each[:2] not in keys), _OTHER):
            notify(
                f"{', '.join(paths)}: some lines from TVM's auto_scheduler are of no use: {ansor.explained(others)}."
            )
        self._predecessors = predecessors([task.task for task in tasks], (inp.task for inp, _ in records))
        by_machine: dict[Machine, list[Task]] = {}
        for task in tasks:
            by_machine.setdefault(Machine.of(task.target.hardware), []).append(task.task)
        for machine, its_tasks in by_machine.items():
            self._explain(", ".join(paths), machine, its_tasks)

    def restore(self, policy: SketchPolicy, seconds: float) -> None:
        records, history = self._records(policy.task), policy.history
        replay(policy, records, seconds)
        history.settled = fastest((each for each in records if each[1].settled), policy.task.task) or history.settled

    def _records(self, task: TargetedTask) -> list[Record]:
        """The records made on the task's own machine, with an algorithm and instructions that it allows."""
        own = self._groups.get(task.workload_key, {}).get(Machine.of(task.target.hardware), [])
        return [
            (inp, res) for inp, res in own if inp.suits(task.target.hardware) and not inp.is_ruled_out_for(task.task)
        ]

    def starting_points(self, policy: SketchPolicy) -> list[Schedule]:
        """What to measure for a task with no trials: its settled schedule, or a borrowed one and TVM's."""
        if settled := policy.history.settled:
            return [settled[0].state]
        if self._records(task := policy.task):
            return []
        lines = [line for line in self._ansor if not line.useless and line[:2] in task.ansor_keys]
        ansors = starting_points(lines, task.task, Setting(task.target.hardware))
        return [borrowed, *ansors] if (borrowed := self._borrowed(task)) else list(ansors)

    def _borrowed(self, task: TargetedTask) -> Schedule | None:
        """The nearest machine's best schedule of the task, or of the task that it has replaced."""
        target, recorded = Machine.of(task.target.hardware), self._predecessors.get(task.task, task.task)
        machines = self._groups.get(recorded.key, {})
        for machine in sorted(machines, key=lambda each: (not target.runs_schedules_of(each), target.distance(each))):
            if record := fastest(machines[machine], recorded):
                fits = (
                    recorded == task.task
                    and target.runs_schedules_of(machine)
                    and record[0].suits(task.target.hardware)
                )
                return record[0].state if fits else adapted(record[0].state, task.task, task.target.hardware)
        return None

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


def how_to_resume(measure_callbacks: Sequence[object], log_files: Sequence[str]) -> str:
    """What to tell a user who has interrupted a run."""
    files = [each.filename for each in measure_callbacks if isinstance(each, RecordToFile)]
    if not files:
        return "Nothing was saved. To be able to resume, pass measure_callbacks=[RecordToFile(...)]."
    if files[0] in log_files:
        return f"The trials so far are in {files[0]}. Run the same again to resume."
    return f"The trials so far are in {files[0]}. Resume with load_log_file= or PreloadMeasuredStates."


class PreloadMeasuredStates:
    """One of a `SketchPolicy`'s `init_search_callbacks`: resumes its task from a record file, if that exists."""

    def __init__(self, filename: FileName) -> None:
        self.filename = path_of(filename)

    def callback(self, policy: SketchPolicy) -> None:
        policy.log_files.append(self.filename)
