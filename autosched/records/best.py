"""Choosing the record that a task is compiled with."""

import itertools
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from autosched.arguments import whole_number
from autosched.errors import AutoschedError
from autosched.records.errors import notify
from autosched.records.machine import Machine, by_task_and_machine
from autosched.records.mismatch import explain_unmatched, some_tasks
from autosched.records.outdated import predecessors
from autosched.records.paths import FileName, FileNames, applied, paths_of
from autosched.records.reader import load_all, load_records
from autosched.records.record import MeasureInput, MeasureResult, Record
from autosched.spellings import also_takes
from autosched.target import Hardware, Target
from autosched.task import Task


class ApplyHistoryBest:
    """Inside `with ApplyHistoryBest(path):`, compiling without `records=` uses this file's. Blocks may nest."""

    @also_takes("include_compatible")
    def __init__(self, records: FileNames | Iterable[Record] | None, n_lines: int | None = None) -> None:
        given: list[Any] = (
            list(records or ())
            if isinstance(records, Iterable | None) and not isinstance(records, str | bytes)
            else [records]
        )
        self.paths = paths_of(each for each in given if not _is_record(each))
        self.records = [*load_all(self.paths), *(each for each in given if _is_record(each))]
        del self.records[len(self.records) if n_lines is None else whole_number("n_lines", n_lines, 0) :]

    @cached_property
    def contents(self) -> list[Any]:
        """What the cache goes by, as the files may have changed since they were read."""
        return [self.paths, repr([(x.task.key, x.hardware, x.state.to_json(), result) for x, result in self.records])]

    def __enter__(self) -> "ApplyHistoryBest":
        applied.set((*applied.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        applied.set(applied.get()[:-1])


def _is_record(thing: object) -> bool:
    return isinstance(thing, tuple) and list(map(type, thing)) == [MeasureInput, MeasureResult]


def records_of(paths: FileNames | None) -> tuple[list[str], list[Record]]:
    """The files' names and their records. `None` stands for the enclosing `ApplyHistoryBest`s."""
    if paths is None:
        blocks = applied.get()
        return [path for each in blocks for path in each.paths], [record for each in blocks for record in each.records]
    names = paths_of(paths)
    return names, load_all(names)


def completed(target: Target, paths: FileNames | None, tasks: Sequence[Task]) -> Target:
    """What a target for another machine leaves open, taken from the machine that has records of most of the tasks."""
    if not target.is_open:
        return target
    keys, own = {task.key for task in tasks}, Machine.of(target.hardware)
    covered: dict[Hardware, set[str]] = {}
    with warnings.catch_warnings(action="ignore"):  # They are given when the best are chosen.
        for inp, res in records_of(paths)[1]:
            if inp.task.key in keys and not res.error_no:
                covered[inp.hardware] = covered.pop(inp.hardware, set())
                covered[inp.hardware].add(inp.task.key)
    if own in map(Machine.of, covered):
        return target
    fitting = [
        each for each in covered if target.fits(each) and Machine.of(target.on(each).hardware) == Machine.of(each)
    ]
    if not fitting:
        return target
    machine = max(reversed(fitting), key=lambda each: len(covered[each]))
    return target.on(machine if target.is_cross else replace(machine, triple=target.hardware.triple))


def best_schedules(
    paths: FileNames | None, tasks: Sequence[Task], hardware: Hardware, *, inherit: bool = False
) -> dict[str, Record]:
    """The best record of each task that has one, by key. `None` stands for the enclosing `ApplyHistoryBest`s.

    Warns wherever records were made for another machine, shape or type, whether or not they are used.
    With `inherit`, a task that was never recorded gets the best record of its predecessor.
    """
    names, records = records_of(paths)
    source, target = ", ".join(names), Machine.of(hardware)
    groups, suited = by_task_and_machine(records), by_task_and_machine(x for x in records if x[0].suits(hardware))
    best: dict[str, Record] = {}
    borrowed: dict[Machine, list[Task]] = {}
    former = predecessors(tasks, (inp.task for inp, _ in records)) if inherit else {}
    for task in {task.key: task for task in tasks}.values():
        recorded = former.get(task, task)
        if record := nearest_best(suited.get(recorded.key, {}), target, recorded):
            best[task.key] = record
            if (machine := Machine.of(record[0].hardware)) != target:
                borrowed.setdefault(machine, []).append(task)
    for machine, borrowers in borrowed.items():
        notify(
            f"{source}: using records made for {machine.differences(target)} for {some_tasks(borrowers)}. "
            "Tune for this target to get its best."
        )
    inherited = [task for task in former if task.key in best]
    if resized := [task for task in inherited if former[task].definition.key == task.definition.key]:
        notify(f"{source}: using records made for other typical sizes for {some_tasks(resized)}. Tune for the best.")
    if inherited := [task for task in inherited if task not in resized]:
        notify(
            f"{source}: using records made for another formula, with the same shapes and sums, for "
            f"{some_tasks(inherited)}; or the default schedule, where the loops have changed too. "
            "Tune again for the best."
        )
    if others := [task for task in tasks if task.key not in best and suited.get(task.key) != groups.get(task.key)]:
        notify(f"{source}: the records of {some_tasks(others)} use other dot instructions than {hardware} has.")
    explain_unmatched(source, tasks, {*best, *(task.key for task in others)}, groups, target)
    return best


def nearest_best(machines: Mapping[Machine, Sequence[Record]], target: Machine, task: Task) -> Record | None:
    """The best of one task's records from the nearest machine that has a usable one."""
    for machine in sorted(filter(target.runs_schedules_of, machines), key=target.distance):
        if record := fastest(machines[machine], task):
            return record
    return None


def ranked(records: Sequence[Record]) -> list[Record]:
    """The successes of one task on one machine, the best first.

    That is the latest settled record, unless a later trial beats both it and all other trials.
    """
    successes = [record for record in records if not record[1].error_no]
    trials = sorted((record for record in successes if not record[1].settled), key=lambda record: record[1].seconds)
    settled = max((record for record in successes if record[1].settled), key=lambda r: r[1].timestamp, default=None)
    if settled is None:
        return trials
    beaten = (
        bool(trials) and trials[0][1].timestamp > settled[1].timestamp and trials[0][1].seconds < settled[1].seconds
    )
    return [*trials[:beaten], settled, *trials[beaten:]]


def fastest(records: Iterable[Record], task: Task | None = None) -> Record | None:
    """The best of one machine's records whose schedule still applies, to `task` if one is given."""
    by_task: dict[str, list[Record]] = {}
    for record in records:
        if not (task and record[0].is_ruled_out_for(task)):
            by_task.setdefault(record[0].task.key, []).append(record)
    rankings = sorted(filter(None, map(ranked, by_task.values())), key=lambda each: each[0][1].seconds)
    for rank, (inp, res) in enumerate(itertools.chain(*rankings)):
        inp = inp.for_task(task) if task else inp
        try:
            inp.check()
        except AutoschedError as error:
            if rank == 0:
                notify(f"the fastest record of {some_tasks([inp.task])} is skipped, as it cannot be applied: {error}")
        else:
            return inp, res
    return None


@also_takes("include_compatible")
def load_best_record(
    filename: FileName, workload_key: str | None = None, target: Target | str | None = None
) -> tuple[MeasureInput, MeasureResult] | tuple[None, None]:
    """The fastest record of a file, or `(None, None)`.

    Times from different machines are never compared. Without a `target`, a file that holds several machines gives the
    record of the one nearest to this computer, or else of the one that wrote last.
    """
    machines: dict[Machine, list[Record]] = {}
    last, hardware = None, target and Target.of(target).hardware
    for inp, res in load_records(filename):
        if workload_key in (None, inp.task.key) and not res.error_no and (not hardware or inp.suits(hardware)):
            last = Machine.of(inp.hardware)
            machines.setdefault(last, []).append((inp, res))
    if last is None:
        return None, None
    if target is None and len(machines) == 1:
        return fastest(machines[last]) or (None, None)
    wanted = Machine.of(Target.of(target).hardware)
    nearest = min(filter(wanted.runs_schedules_of, machines), key=wanted.distance, default=last)
    if nearest != wanted:
        notify(f"{filename}: the nearest records were made for {nearest.differences(wanted)}.")
    if target is not None and not wanted.runs_schedules_of(nearest):
        return None, None
    return fastest(machines[nearest]) or (None, None)
