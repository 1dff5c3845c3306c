"""The task as users define, tune and compile it."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from autosched.errors import ArgumentError
from autosched.records.ansor import spelled
from autosched.records.best import best_schedules, completed
from autosched.records.errors import RecordError, notify
from autosched.records.mismatch import some_tasks
from autosched.records.reader import FileNames, paths_of
from autosched.schedule.schedule import Schedule
from autosched.search.policy.task import TargetedTask
from autosched.target import HardwareParams, Target
from autosched.task import Task
from autosched.te.dag import Buffer
from autosched.te.definition import Definition, define
from autosched.tuning.workloads import Workload, names_of, workload

if TYPE_CHECKING:
    from autosched.progress.summary import Summary
    from autosched.runtime.kernel import Kernel
    from autosched.search.policy.sketch_policy import SketchPolicy
    from autosched.tuning.options import TuningOptions


class SearchTask(TargetedTask):
    """The definition that `func(*args)` returns, as a list of its placeholders and outputs.

    `task_inputs` maps placeholder names to the arrays to measure with, where random data won't do.
    """

    def __init__(
        self,
        func: str | Workload,
        args: Sequence[Any] = (),
        *,
        target: str | Target | None = None,
        hardware_params: HardwareParams | None = None,
        task_inputs: Mapping[str, np.ndarray] | None = None,
        desc: str = "",
    ) -> None:
        function = workload(func)
        name = getattr(function, "__name__", "task").strip("<>")
        _check_call(function, name, args)
        definition = define(function(*args))
        desc = str(desc) or f"{name}({', '.join(map(str, args)):.60})"
        task = Task(definition, desc=desc, inputs=_by_position(definition, {} if task_inputs is None else task_inputs))
        super().__init__(task, Target.of(target, hardware_params))
        self.ansor_keys = {(each, spelled(args)) for each in names_of(function)}

    @classmethod
    def of(cls, task: Task, target: Target, *, weight_bytes: int = 0) -> SearchTask:
        """Wraps a task that is already defined, such as a network's."""
        self = cls.__new__(cls)
        TargetedTask.__init__(self, task, target, weight_bytes)
        return self

    def __repr__(self) -> str:
        return f"SearchTask({self.desc or self.workload_key}, target={str(self.target)!r})"

    def tune(self, tuning_options: TuningOptions, search_policy: SketchPolicy | str | None = None) -> Summary:
        """Search for a fast schedule. To resume, pass a `SketchPolicy` with `PreloadMeasuredStates`."""
        from autosched.tuning.scheduler import TaskScheduler

        policy = "default" if search_policy is None else search_policy
        return TaskScheduler([self]).tune(tuning_options, policy if isinstance(policy, str) else [policy])

    def apply_best(self, log_file: FileNames) -> tuple[Schedule, tuple[Buffer, ...]]:
        """The best recorded schedule and the arguments, as `build` and `lower` take them."""
        paths = paths_of(log_file)
        hardware = completed(self.target, paths, [self.task]).hardware
        record = best_schedules(paths, [self.task], hardware).get(self.workload_key)
        if record is None:
            raise RecordError(
                f"{', '.join(paths)} has no usable record of {some_tasks([self.task])} for {hardware}. "
                "Tune it with RecordToFile first."
            )
        return record[0].state, self.compute_dag.args

    def print_best(self, log_file: FileNames) -> str:
        """The loop nest of the best recorded schedule."""
        return str(self.apply_best(log_file)[0])

    def compile(self, records: FileNames | None = None) -> Kernel:
        """The best schedule in `records`, or else in an enclosing `ApplyHistoryBest` or from this object's tuning.

        Without any, it warns and gives the default schedule.
        """
        from autosched.backends.build import build
        from autosched.search.policy.default import default_schedule

        records = None if records is None else paths_of(records)
        target = completed(self.target, records, [self.task])
        record = best_schedules(records, [self.task], target.hardware).get(self.workload_key)
        if record is None and records is None:
            record = self._best
        if record is None:
            notify(f"There is no record of {some_tasks([self.task])}, so it gets the default schedule.")
        schedule = record[0].state if record else default_schedule(self.task, target.hardware)
        return build(schedule, self.compute_dag.args, target)


def _check_call(function: Workload, name: str, args: Any) -> None:
    if not isinstance(args, tuple | list):
        raise ArgumentError(f"args must be a tuple of the arguments of {name}, such as ({args!r},).")
    try:
        inspect.signature(function).bind(*args)
    except TypeError as error:
        raise ArgumentError(f"args={tuple(args)} does not fit {name}: {error}.") from None


def _by_position(definition: Definition, arrays: Mapping[str, Any]) -> dict[int, np.ndarray]:
    if not isinstance(arrays, Mapping):
        raise ArgumentError("task_inputs must map placeholder names to arrays.")
    positions = {arg.label: index for index, arg in enumerate(definition.args) if arg.role != "output"}
    inputs = {}
    for name, value in arrays.items():
        if name not in positions:
            raise ArgumentError(f"task_inputs names {name!r}, but the placeholders are {', '.join(positions)}.")
        arg, array = definition.args[positions[name]], np.asarray(value)
        if array.shape != arg.shape or not np.can_cast(array.dtype, arg.dtype, "same_kind"):
            raise ArgumentError(
                f"task_inputs[{name!r}] is {array.dtype}{list(array.shape)}, "
                f"but the placeholder is {arg.dtype}{list(arg.shape)}."
            )
        inputs[positions[name]] = np.array(array, arg.dtype, order="C")
    return inputs
