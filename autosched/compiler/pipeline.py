"""From plans and their records to a network, on all cores."""

import warnings
from collections.abc import Mapping, Sequence

from autosched.backends.build import compile_schedule
from autosched.compiler import jobs
from autosched.compiler.alignments import alignments
from autosched.compiler.link import link
from autosched.compiler.network import Network
from autosched.compiler.share_packings import Option, best_of_each_variant, of_records, sharing_tasks
from autosched.compiler.tied_weights import tied_layouts
from autosched.compiler.weights import Fingerprints
from autosched.graph.plan import ExecutionPlan, weight_bytes
from autosched.process.spread import Spread
from autosched.records.best import best_schedules, completed, ranked, records_of
from autosched.records.errors import RecordError, notify
from autosched.records.machine import Machine, by_task_and_machine
from autosched.records.mismatch import some_tasks
from autosched.records.paths import FileNames, paths_of
from autosched.records.record import Record
from autosched.schedule.analysis import analyses
from autosched.schedule.schedule import Schedule
from autosched.search.policy.default import DefaultSearch
from autosched.search.policy.transfer import adapted
from autosched.target import Hardware, Setting, Target
from autosched.target.dots import needing_only
from autosched.task import Task
from autosched.te import ir

_EFFORT = 120
"""Of the searches for a network's tasks without records, beyond the least."""
_SLIGHT = 0.02
"""A task with a smaller share of the arithmetic may borrow another's code."""
_FEWEST_TO_SPREAD = 16
"""Fewer tasks take no longer than starting children for them."""


def compile_plans(
    asked: Target,
    plans: Sequence[ExecutionPlan],
    records: FileNames | None,
    children: Spread,
    strict: bool = False,
    known: Sequence[DefaultSearch] = (),
) -> Network:
    """`known` are searches for the default schedules of the same model, which may have run already."""
    tasks = list(dict.fromkeys(call.task for plan in plans for call in plan.calls))
    records = None if records is None else paths_of(records)
    resolved = completed(asked, records, tasks)
    hardware = resolved.hardware
    best = best_schedules(records, tasks, hardware, inherit=True)
    if untuned := [task for task in tasks if task.key not in best]:
        lack = f"There is no record of {some_tasks(untuned)}, of {len(tasks)}, for {hardware}."
        if strict:
            raise RecordError(f"{lack} Tune the model first, or leave out strict=True.")
        notify(f"{lack} They get the default schedule, which is slower; `untuned` lists them.")

    own, fingerprints = {key: x for key, x in best.items() if x[0].task.key == key}, Fingerprints()
    groups = sharing_tasks(plans, fingerprints) if len(plans) > 1 or any(task.sizes for task in tasks) else []
    measured = _ranked_records(records, [task for group in groups for task in group], own, hardware) if groups else {}
    settings = {task: Setting(hardware, nbytes) for task, nbytes in weight_bytes(plans).items()}
    searched = {each.task: each for each in known if each.found and each.setting == settings.get(each.task)}
    aligned, shares = alignments(plans), _shares(plans)
    efforts = _efforts(shares)

    def options(task: Task) -> list[Option]:
        if task.key in own:
            ranking = measured.get(task)
            return best_of_each_variant(of_records(task, ranking)) if ranking else [Option(1, own[task.key][0].state)]
        if task.key in best and (inherited := adapted(best[task.key][0].state, task, hardware)):
            return [Option(1, inherited)]
        return list(jobs.options_of(searched[task].populations())) if task in searched else []

    def request(task: Task, shared: frozenset[int]) -> jobs.Request:
        return jobs.Request(task, settings[task], options(task), efforts[task], task.key in own, shared, aligned[task])

    lenders = {} if hardware.gpu else _lenders([task for task in untuned if task not in searched], shares)
    groups += [{task: frozenset()} for task in tasks if not any(task in group for group in groups)]
    groups = [kept for group in groups if (kept := {task: x for task, x in group.items() if task not in lenders})]
    groups.sort(key=lambda group: -sum(len(task.definition.stages) + len(task.variants) for task in group))
    calls = [([request(*each) for each in group.items()],) for group in groups]
    done = dict(children.run(jobs.run, calls)) if children.has_started or len(tasks) >= _FEWEST_TO_SPREAD else {}
    built = {task: x for n, group in enumerate(groups) for task, x in zip(group, done.get(n) or jobs.run(*calls[n]))}

    schedules = {task: Schedule(task, variant, steps) for task, (variant, steps, _) in built.items()}
    hardware = needing_only(hardware, (name for each in schedules.values() for name in each.instructions))
    modules = {task: built[lenders.get(task, task)].module for task in tasks}
    for task, layouts in tied_layouts(plans, modules, fingerprints).items():
        modules[task] = compile_schedule(schedules[lenders.get(task, task)], hardware, layouts, aligned[task])
    return link(plans, modules, hardware, untuned, fingerprints, resolved.threads_here)


def _shares(plans: Sequence[ExecutionPlan]) -> dict[Task, float]:
    """Of the network's arithmetic."""
    work = dict[Task, float]()
    for call in (call for plan in plans for call in plan.calls):
        work[call.task] = work.get(call.task, 0) + call.count * call.task.definition.flop_ct
    total = sum(work.values()) or 1
    return {task: own / total for task, own in work.items()}


def _efforts(shares: Mapping[Task, float]) -> dict[Task, float]:
    """A task of several reductions needs more generations, and each costs more."""
    sums = {task: sum(isinstance(each.body, ir.Reduce) for each in task.definition.stages) for task in shares}
    needs = {task: share * max(sums[task], 1) ** 2 for task, share in shares.items()}
    total = sum(needs.values()) or 1
    return {task: _EFFORT * need / total for task, need in needs.items()}


def _lenders(untuned: Sequence[Task], shares: Mapping[Task, float]) -> dict[Task, Task]:
    """An open layer's sizes that hardly count run the code of its next heavier ones. A single row has its own."""
    lenders, last = {}, dict[tuple[str, bool], Task]()
    for task in sorted((each for each in untuned if each.sizes), key=lambda each: -each.definition.flop_ct):
        kind = task.definition.key, any(each.streams_weights for each in analyses(task.definition).values())
        if kind in last and shares[task] < _SLIGHT:
            lenders[task] = last[kind]
        else:
            last[kind] = task
    return lenders


def _ranked_records(
    paths: FileNames | None, tasks: Sequence[Task], best: Mapping[str, Record], hardware: Hardware
) -> dict[Task, list[Record]]:
    """Each task's successes on the machine of its best record, the best first."""
    with warnings.catch_warnings(action="ignore"):  # They were given when the best were chosen.
        groups = by_task_and_machine(record for record in records_of(paths)[1] if record[0].suits(hardware))
    machines = {key: Machine.of(inp.hardware) for key, (inp, _) in best.items()}
    return {task: ranked(groups[task.key][machines[task.key]]) for task in tasks if task.key in best}
