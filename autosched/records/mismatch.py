"""Telling the user why a record file has nothing for a task."""

from collections.abc import Collection, Mapping, Sequence

from autosched.records.errors import notify
from autosched.records.machine import Machine
from autosched.records.record import Record
from autosched.task import Task

_RULED_OUT = "its records use a fast algorithm, which exact=True or the numerical policy rules out here"


def some_tasks(tasks: Sequence[Task]) -> str:
    first = f"the task {tasks[0].desc or tasks[0].key!r}"
    return first if len(tasks) == 1 else f"{first} and {len(tasks) - 1} more"


def explain_unmatched(
    source: str,
    tasks: Sequence[Task],
    served: Collection[str],
    groups: Mapping[str, Mapping[Machine, Sequence[Record]]],
    target: Machine,
) -> None:
    """Warns, once for each cause, about the tasks whose keys are not in `served`."""
    wanted = {task.key: task for task in tasks}
    unwanted = [next(iter(machines.values()))[0][0].task for key, machines in groups.items() if key not in wanted]
    causes: dict[str, list[Task]] = {}
    unknown = []
    for key, task in wanted.items():
        if key in served:
            continue
        if key not in groups:
            unknown.append(task)
        elif usable := [record for m in filter(target.runs_schedules_of, groups[key]) for record in groups[key][m]]:
            fast = any(inp.is_ruled_out_for(task) and not res.error_no for inp, res in usable)
            causes.setdefault(_RULED_OUT if fast else "none of its trials succeeded", []).append(task)
        else:
            nearest = min(groups[key], key=target.distance)
            causes.setdefault(f"its records were made for {nearest.differences(target)}", []).append(task)
    for cause, affected in causes.items():
        notify(f"{source} has no usable record of {some_tasks(affected)}: {cause}.")
    if unknown and unwanted:
        task, nearest_task = min(((t, s) for t in unknown for s in unwanted), key=lambda pair: _distance(*pair))
        unknown.sort(key=lambda other: other is not task)
        notify(f"{source} has no record of {some_tasks(unknown)}. {_difference(task, nearest_task)}")


def _arguments(task: Task) -> list[str]:
    return [f"{'constant ' * (arg.role == 'constant')}{arg.dtype}{list(arg.shape)}" for arg in task.definition.args]


def _distance(task: Task, other: Task) -> tuple[int, int]:
    ours, theirs = task.definition.args, other.definition.args
    ranks = abs(len(ours) - len(theirs)) + sum(len(a.shape) != len(b.shape) for a, b in zip(ours, theirs))
    sizes = sum((a.dtype != b.dtype) + sum(m != n for m, n in zip(a.shape, b.shape)) for a, b in zip(ours, theirs))
    return ranks, sizes


def _difference(task: Task, recorded: Task) -> str:
    ours, theirs = _arguments(task), _arguments(recorded)
    if ours == theirs:
        return f"It holds {some_tasks([recorded])} with the same shapes and types, but another formula or strides."
    return (
        f"The nearest that it holds was made for other shapes or types: ({', '.join(theirs)}), "
        f"where this task has ({', '.join(ours)})."
    )
