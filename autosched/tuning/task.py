"""The task as users define, tune and compile it."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from autosched.errors import ArgumentError, DefinitionError
from autosched.records.ansor import spelled
from autosched.records.best import best_schedules, completed
from autosched.records.errors import RecordError, notify
from autosched.records.mismatch import some_tasks
from autosched.records.paths import FileNames, paths_of
from autosched.records.sizes import remembered
from autosched.schedule.schedule import Schedule
from autosched.search.policy.task import TargetedTask
from autosched.spellings import also_takes
from autosched.target import HardwareParams, Target
from autosched.task import Task
from autosched.te.dag import Buffer
from autosched.te.definition import Definition, define
from autosched.te.dim import Sizes, is_fixed, value
from autosched.te.sizes import ShapeReader, check_at, listed
from autosched.tuning.workloads import Workload, names_of, workload
from autosched.typical import OpenShapes, Typical, assumed, is_given, tuned_for

if TYPE_CHECKING:
    from autosched.progress.summary import Summary
    from autosched.runtime.kernel import Kernel
    from autosched.search.policy.sketch_policy import SketchPolicy
    from autosched.tuning.options import TuningOptions


class SearchTask(TargetedTask):
    """The definition that `func(*args)` returns, as a list of its placeholders and outputs.

    `task_inputs` maps placeholder names to the arrays to measure with, where random data won't do. `typical` names the
    values of each `te.var` to tune for. One schedule serves them all, and every other size.
    """

    _unsized: Task | None = None
    """The open task, if the user has named no sizes for it."""

    @also_takes(
        "compute_dag", "workload_key", "target", "target_host", "hardware_params", "layout_rewrite_option",
        "task_inputs", "task_inputs_overwrite", "task_inputs_save_to_file", "desc",
        refused=dict.fromkeys(("compute_dag", "workload_key"), "Pass func= and args=, which define the task."),
    )  # fmt: skip
    def __init__(
        self,
        func: str | Workload,
        args: Sequence[Any] | None = (),
        *,
        target: str | Target | None = None,
        target_host: str | Target | None = None,
        hardware_params: HardwareParams | None = None,
        task_inputs: Mapping[str, np.ndarray] | None = None,
        desc: str = "",
        typical: Typical = None,
    ) -> None:
        function, args = workload(func), () if args is None else args
        name = getattr(function, "__name__", "task").strip("<>")
        _check_call(function, name, args)
        definition = define(function(*args))
        desc = str(desc) or f"{name}({', '.join(map(str, args)):.60})"
        task = Task(definition, desc=desc, inputs=_by_position(definition, {} if task_inputs is None else task_inputs))
        self._unsized = task if not is_given(typical) and definition.symbols else None
        if definition.symbols or typical:
            task = _for_sizes(task, typical)
        super().__init__(task, Target.of(target, hardware_params, target_host))
        self.ansor_keys = {(each, spelled(args)) for each in names_of(function)}

    @classmethod
    def of(cls, task: Task, target: Target, *, weight_bytes: int = 0) -> SearchTask:
        """Wraps a task that is already defined, such as a network's."""
        self = cls.__new__(cls)
        TargetedTask.__init__(self, task, target, weight_bytes)
        return self

    def __repr__(self) -> str:
        return f"SearchTask({self.desc or self.workload_key}, target={str(self.target)!r})"

    @also_takes("adaptive_training")
    def tune(self, tuning_options: TuningOptions, search_policy: SketchPolicy | str | None = None) -> Summary:
        """Search for a fast schedule. To resume, pass a `SketchPolicy` with `PreloadMeasuredStates`."""
        from autosched.tuning.scheduler import TaskScheduler

        if self._unsized:
            notify(assumed(self.task.typical))
        policy = "default" if search_policy is None else search_policy
        return TaskScheduler([self]).tune(tuning_options, policy if isinstance(policy, str) else [policy])

    @also_takes("include_compatible", "layout_rewrite_option")
    def apply_best(self, log_file: FileNames) -> tuple[Schedule, tuple[Buffer, ...]]:
        """The best recorded schedule and the arguments, as `build` and `lower` take them."""
        paths = paths_of(log_file)
        task = self._as_recorded(paths)
        hardware = completed(self.target, paths, [task]).hardware
        record = best_schedules(paths, [task], hardware).get(task.key)
        if record is None:
            raise RecordError(
                f"{', '.join(paths)} has no usable record of {some_tasks([self.task])} for {hardware}. "
                "Tune it with RecordToFile first."
            )
        return record[0].state, self.compute_dag.args

    def print_best(self, log_file: FileNames, print_mode: str = "schedule") -> str:
        """The loop nest of the best recorded schedule; or its source, in a form that `Kernel.get_source` takes."""
        from autosched.backends.build import source_of

        schedule, _ = self.apply_best(log_file)
        if print_mode == "schedule":
            return str(schedule)
        return source_of(schedule, completed(self.target, log_file, [schedule.task]).hardware, print_mode)

    def compile(self, records: FileNames | None = None) -> Kernel:
        """The best schedule in `records`, or else in an enclosing `ApplyHistoryBest` or from this object's tuning.

        Without any, it warns and gives the default schedule.
        """
        from autosched.backends.build import build
        from autosched.search.policy.default import default_schedule

        records = None if records is None else paths_of(records)
        task = self._as_recorded(records)
        target = completed(self.target, records, [task])
        record = best_schedules(records, [task], target.hardware).get(task.key)
        if record is None and records is None:
            record = self._best
        if record is None:
            notify(f"There is no record of {some_tasks([self.task])}, so it gets the default schedule.")
        schedule = record[0].state if record else default_schedule(self.task, target.hardware)
        return build(schedule, self.compute_dag.args, target)

    def _as_recorded(self, paths: FileNames | None) -> Task:
        """For the sizes that records remember, unless the user has named some."""
        typical = self._unsized and remembered(paths, [self._unsized], _open_shapes(self.compute_dag))
        return _for_sizes(self._unsized, typical) if self._unsized and typical else self.task


def _open_shapes(definition: Definition) -> OpenShapes:
    def obstacle(sizes: Sizes) -> str | None:
        try:
            check_at(definition, sizes)
        except DefinitionError as error:
            return str(error).rstrip(".")
        return next((f"{each.label} would be empty" for each in definition.empty_at(sizes)), None)

    dims = {each.name: each.dim for each in definition.symbols}
    return OpenShapes({arg.label: arg.shape for arg in definition.args}, dims, obstacle)


def _for_sizes(task: Task, typical: Typical) -> Task:
    """The arrays of `task_inputs` decide the sizes that they have."""
    args, shapes = task.definition.args, _open_shapes(task.definition)
    readable = ShapeReader([(arg.label, arg.shape) for arg in args]).sources
    if unknown := [each for each in task.definition.symbols if each.name not in readable]:
        raise DefinitionError(
            f"A kernel could not read te.var({unknown[0].name!r}) from its arguments. Make it a dimension of one."
        )
    given = {args[n].label: array.shape for n, array in task.inputs.items() if args[n].is_open}
    rows = shapes.sizes([{**row, **given} for row in shapes.sizes(typical)] if typical else given)
    for row, n in itertools.product(rows, task.inputs):
        if tuple(value(size, row) for size in args[n].shape) != task.inputs[n].shape:
            raise ArgumentError(f"task_inputs[{args[n].label!r}] is not {list(args[n].shape)} at {listed(row)}.")
    return tuned_for(task, rows, rows)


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
    for name, given in arrays.items():
        if name not in positions:
            raise ArgumentError(f"task_inputs names {name!r}, but the placeholders are {', '.join(positions)}.")
        arg, array = definition.args[positions[name]], np.asarray(given)
        fits = len(arg.shape) == array.ndim and all(a == b or not is_fixed(a) for a, b in zip(arg.shape, array.shape))
        if not fits or not np.can_cast(array.dtype, arg.dtype, "same_kind"):
            raise ArgumentError(
                f"task_inputs[{name!r}] is {array.dtype}{list(array.shape)}, "
                f"but the placeholder is {arg.dtype}{list(arg.shape)}."
            )
        inputs[positions[name]] = np.array(array, arg.dtype, order="C")
    return inputs
