"""From a model and its records to a network that runs."""

from collections.abc import Mapping
from typing import Any

from autosched.codegen.build import compile_schedule
from autosched.deploy.link import link
from autosched.frontend.load import Shapes, graphs
from autosched.graph.lower import lower
from autosched.records.best import best_schedules
from autosched.records.errors import RecordError, notify
from autosched.records.mismatch import some_tasks
from autosched.records.reader import FileNames
from autosched.runtime.network import Network
from autosched.search.default import default_schedule
from autosched.target import Target


def compile(
    model: Any,
    params: Mapping[str, Any] | None = None,
    target: str | Target | None = None,
    *,
    records: FileNames | None = None,
    shapes: Shapes = None,
    example_inputs: Any = None,
    strict: bool = False,
) -> Network:
    """The model, as `extract_tasks` takes it, with the best schedules in `records` or an enclosing `ApplyHistoryBest`.

    A task without a record gets the default schedule and is listed in `untuned`; with `strict` that is an error.
    """
    hardware = Target.of(target).hardware
    plans = [lower(graph) for graph in graphs(model, params, shapes, example_inputs)]
    tasks = list(dict.fromkeys(call.task for plan in plans for call in plan.calls))
    best = best_schedules(records, tasks, hardware)
    if untuned := [task for task in tasks if task.key not in best]:
        lack = f"There is no record of {some_tasks(untuned)}, of {len(tasks)}, for {hardware}."
        if strict:
            raise RecordError(f"{lack} Tune the model first, or leave out strict=True.")
        notify(f"{lack} They get the default schedule, which is slower; `untuned` lists them.")
    schedules = {
        task: best[task.key][0].state if task.key in best else default_schedule(task, hardware) for task in tasks
    }
    modules = {task: compile_schedule(schedule, hardware) for task, schedule in schedules.items()}
    return link(plans, modules, hardware, untuned)
