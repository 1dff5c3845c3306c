"""From a model and its records to a network that runs."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from autosched.backends.build import compile_schedule
from autosched.compiler.alignments import alignments
from autosched.compiler.link import link
from autosched.compiler.network import Network
from autosched.compiler.share_packings import Option, of_records, share_packings
from autosched.compiler.sizes import for_typical_sizes
from autosched.compiler.tied_weights import tied_layouts
from autosched.compiler.weights import Fingerprints
from autosched.frontend.load import Shapes, graphs
from autosched.frontend.onnx.state import State
from autosched.graph.lower import lower_buckets
from autosched.graph.plan import ExecutionPlan, weight_bytes
from autosched.records.best import best_schedules, completed, ranked, records_of
from autosched.records.errors import RecordError, notify
from autosched.records.machine import Machine, by_task_and_machine
from autosched.records.mismatch import some_tasks
from autosched.records.reader import FileNames, paths_of
from autosched.records.record import Record
from autosched.schedule.schedule import Schedule
from autosched.search.policy.default import DefaultSearch, precompute_defaults
from autosched.search.policy.transfer import adapted
from autosched.target import Hardware, Setting, Target
from autosched.target.dots import needing_only
from autosched.task import Task
from autosched.typical import Typical


def compile(
    model: Any,
    params: Mapping[str, Any] | None = None,
    target: str | Target | None = None,
    *,
    records: FileNames | None = None,
    shapes: Shapes = None,
    example_inputs: Any = None,
    strict: bool = False,
    exact: bool = False,
    typical: Typical = None,
    precision: str | None = None,
    state: State = None,
) -> Network:
    """The model, as `extract_tasks` takes it, with the best schedules in `records` or an enclosing `ApplyHistoryBest`.

    A task without a record gets the default schedule and is listed in `untuned`; with `strict` that is an error.
    With `exact`, records of fast algorithms such as Winograd's are passed over. `typical` is by default what the
    records were made for.
    """
    asked, records = Target.of(target), None if records is None else paths_of(records)
    plans = lower_buckets(
        graphs(model, params, shapes, example_inputs, bool(typical), state), exact=exact, precision=precision
    )
    return compile_plans(asked, for_typical_sizes(plans, typical, records), records, strict)


def compile_plans(
    asked: Target,
    plans: Sequence[ExecutionPlan],
    records: FileNames | None,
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

    settings = {task: Setting(hardware, nbytes) for task, nbytes in weight_bytes(plans).items()}
    searches = {task: DefaultSearch(task, settings[task]) for task in tasks}
    searches |= {each.task: each for each in known if each.setting == settings.get(each.task)}
    for _ in precompute_defaults([searches[task] for task in untuned]):
        pass

    own = {key: record for key, record in best.items() if record[0].task.key == key}

    def default(task: Task) -> Schedule:
        inherited = adapted(best[task.key][0].state, task, hardware) if task.key in best else None
        return inherited or searches[task].schedule()

    schedules, fingerprints = {task: own[task.key][0].state for task in tasks if task.key in own}, Fingerprints()
    if len(plans) > 1 or any(task.sizes for task in tasks):
        measured = _ranked_records(records, tasks, own, hardware)

        def options(task: Task) -> Iterable[Option]:
            if measured[task]:
                return of_records(task, measured[task])
            return [Option(1, default(task))] if task.key in best else map(Option._make, searches[task].runners_up())

        schedules |= share_packings(plans, options, {task for task in tasks if measured[task]}, fingerprints, hardware)
    schedules = {task: schedules.get(task) or default(task) for task in tasks}
    hardware = needing_only(hardware, (name for each in schedules.values() for name in each.instructions))
    aligned = alignments(plans)
    modules = {task: compile_schedule(schedules[task], hardware, None, aligned[task]) for task in tasks}
    for task, layouts in tied_layouts(plans, modules, fingerprints).items():
        modules[task] = compile_schedule(schedules[task], hardware, layouts, aligned[task])
    return link(plans, modules, hardware, untuned, fingerprints, resolved.threads_here)


def _ranked_records(
    paths: FileNames | None, tasks: Sequence[Task], best: Mapping[str, Record], hardware: Hardware
) -> dict[Task, list[Record]]:
    """Each task's successes on the machine of its best record, the best first."""
    with warnings.catch_warnings(action="ignore"):  # They were given when the best were chosen.
        groups = by_task_and_machine(record for record in records_of(paths)[1] if record[0].suits(hardware))
    machines = {key: Machine.of(inp.hardware) for key, (inp, _) in best.items()}
    return {task: ranked(groups[task.key][machines[task.key]]) if task.key in best else [] for task in tasks}
