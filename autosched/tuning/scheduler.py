"""Tuning several tasks on one budget."""

from __future__ import annotations

import functools
import math
import numbers
import operator
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import numpy as np

from autosched.arguments import objects_with, real_number, whole_number
from autosched.errors import ArgumentError
from autosched.measure.trial import RemoteRunner
from autosched.progress.display import open_display
from autosched.progress.summary import Summary
from autosched.progress.text import connecting
from autosched.records.paths import FileName, FileNames, paths_of
from autosched.search.model.cost_models import RandomModel, XGBModel
from autosched.search.policy.sketch_policy import SketchPolicy
from autosched.search.policy.task import TargetedTask
from autosched.spellings import also_takes
from autosched.tuning import strategy as strategies
from autosched.tuning.budget import Budget
from autosched.tuning.gradient import Gradient, Objective
from autosched.tuning.options import TuningOptions, patience
from autosched.tuning.resume import replay
from autosched.tuning.run import Run, RunConfig
from autosched.tuning.task_state import TaskState

_POLICIES = ("default", "sketch.xgb", "sketch.random")


class TaskScheduler:
    """Gives each round of trials to the task where it promises most, or with "round-robin" to each in turn.

    `objective_func` maps the tasks' latencies to the number to lower; by default, their sum under `task_weights`.
    `load_log_file` resumes from records, if the file exists. `load_model_file` is a saved `XGBModel` to start from.
    A callback's `pre_tune(scheduler, task_id)` and `post_tune(scheduler, task_id)` surround every round.
    """

    _ends_with_estimate = True

    @also_takes("gamma", "backward_window_size", "callbacks")
    def __init__(
        self,
        tasks: Sequence[TargetedTask],
        task_weights: Sequence[float] | None = None,
        objective_func: Objective | None = None,
        strategy: str = "gradient",
        load_model_file: FileName | None = None,
        load_log_file: FileNames | None = None,
        alpha: float = 0.2,
        beta: float = 2,
        *,
        backward_window_size: int = 3,
        callbacks: Sequence[Any] | None = None,
    ) -> None:
        if not isinstance(tasks, Sequence) or not all(isinstance(task, TargetedTask) for task in tasks):
            raise ArgumentError("tasks must be a list of SearchTasks, such as the first result of extract_tasks.")
        self.tasks = list(tasks)
        self.task_weights = _weights(task_weights, len(self.tasks))
        if objective_func is not None and not callable(objective_func):
            raise ArgumentError("objective_func must be a function from the tasks' latencies to one number.")
        self._objective = _checked_objective(objective_func) if objective_func else self._weighted_sum
        window = whole_number("backward_window_size", backward_window_size, 1) or 3
        gradient = Gradient(self._objective, real_number("alpha", alpha, 1), real_number("beta", beta), window)
        choices = {"gradient": functools.partial(strategies.steepest, gradient), "round-robin": strategies.round_robin}
        if not isinstance(strategy, str) or strategy not in choices:
            raise ArgumentError(f'strategy must be "gradient" or "round-robin", not {strategy!r}.')
        self._choose: Any = choices[strategy]
        self._model_file = load_model_file
        self._log_files = [] if load_log_file is None else paths_of(load_log_file)
        self._callbacks = objects_with("callbacks", callbacks, "pre_tune", "post_tune")
        self._states: list[TaskState] = []
        self._run: Run | None = None

    @property
    def summary(self) -> Summary | None:
        """How the present or latest call of `tune` stands; for callbacks, and after an interruption."""
        return self._run.summary() if self._run else None

    @property
    def best_costs(self) -> list[float]:
        """Each task's best latency so far, in seconds; infinite where there is none."""
        return [state.history.latency for state in self._states] or [math.inf] * len(self.tasks)

    @also_takes("search_policy_params", "adaptive_training", "per_task_early_stopping")
    def tune(
        self,
        tune_option: TuningOptions,
        search_policy: str | Sequence[SketchPolicy] = "default",
        *,
        per_task_early_stopping: int | None = None,
    ) -> Summary:
        """Tune until a limit of `tune_option` is reached. Another call continues where this one ends.

        `search_policy` is "sketch.xgb" (the default), "sketch.random", or one policy for each task.
        `per_task_early_stopping` ends a task's search after that many of its trials without an improvement.
        """
        if not isinstance(tune_option, TuningOptions):
            raise ArgumentError(f"tune takes a TuningOptions, not {tune_option!r}.")
        task_patience = patience("per_task_early_stopping", per_task_early_stopping)
        self._complete_targets(tune_option, search_policy)
        budget = Budget(tune_option, len(self.tasks))
        with closing(tune_option.runner), self._policies(search_policy, tune_option) as policies:
            for done, (policy, state) in enumerate(zip(policies, self._states)):
                hardware = policy.task.target.hardware
                records = [record for record in state.history.records if record[0].hardware == hardware]
                replay(policy, records, budget.resuming_s(len(policies) - done))
            self._states = [
                TaskState(policy, weight, task_patience) for policy, weight in zip(policies, self.task_weights)
            ]
            config = RunConfig(self._states, self._objective, self._choose, self._notify, self._ends_with_estimate)
            self._run = Run(config, tune_option, budget)
            try:
                return self._run.execute(self._log_files)
            finally:
                for task, state in zip(self.tasks, self._states):
                    task.remember(state.history.best)

    def _complete_targets(self, options: TuningOptions, policies: Any) -> None:
        """Comes before the clock starts: the first contact with a device may take a minute."""
        own = [each for each in policies if isinstance(each, SketchPolicy)] if isinstance(policies, Sequence) else []
        try:
            machine = None
            if isinstance(options.runner, RemoteRunner):
                if not all(task.target.has_machine for task in self.tasks):
                    open_display(options.verbose).say(connecting(options.runner))
                machine = options.runner.machine()
            for task in (*self.tasks, *(policy.task for policy in own)):
                task.complete_target(machine)
        except BaseException:
            options.runner.close()
            raise
        for policy in own:
            policy.follow_target()

    def _weighted_sum(self, latencies: Sequence[float]) -> float:
        return math.fsum(map(operator.mul, self.task_weights, latencies))

    def _notify(self, event: str, task_id: int) -> None:
        for callback in self._callbacks:
            if method := getattr(callback, event, None):
                method(self, task_id)

    @contextmanager
    def _policies(self, given: str | Sequence[SketchPolicy], options: TuningOptions) -> Iterator[list[SketchPolicy]]:
        if not isinstance(given, str):
            policies = self._checked(given)
            with ExitStack() as stack:
                for own in {id(each.model): each.model for each in policies if hasattr(each, "model")}.values():
                    stack.callback(own.close)
                    if self._model_file is not None:
                        own.load(self._model_file)
                yield policies
            return
        if given not in _POLICIES:
            raise ArgumentError(f'search_policy must be "sketch.xgb", "sketch.random" or a list, not {given!r}.')
        model_seed, *seeds = np.random.SeedSequence(options.seed).generate_state(len(self.tasks) + 1).tolist()
        model = RandomModel(seed=model_seed) if given == "sketch.random" else XGBModel()
        with closing(model):
            if isinstance(model, XGBModel):
                model.start()
            if self._model_file is not None:
                model.load(self._model_file)
            yield [SketchPolicy(task, model, seed=s) for task, s in zip(self.tasks, seeds)]

    def _checked(self, policies: Any) -> list[SketchPolicy]:
        policies = objects_with("search_policy", policies, "propose")
        if len(policies) != len(self.tasks):
            raise ArgumentError(f"search_policy has {len(policies)} policies for {len(self.tasks)} tasks.")
        for index, (policy, task) in enumerate(zip(policies, self.tasks)):
            if (policy.task.workload_key, policy.task.target.hardware) != (task.workload_key, task.target.hardware):
                raise ArgumentError(f"Policy {index} was made for another task or target than task {index}.")
        return policies


def _checked_objective(function: Objective) -> Objective:
    def objective(latencies: Sequence[float]) -> float:
        if not isinstance(value := function(latencies), numbers.Real):
            raise ArgumentError(f"objective_func must give one number, not {value!r:.80}.")
        return float(value)

    return objective


def _weights(given: Any, tasks: int) -> list[float]:
    if given is None:
        return [1.0] * tasks
    if isinstance(given, str) or not isinstance(given, Collection) or len(given) != tasks:
        raise ArgumentError(f"task_weights needs one number for each of the {tasks} tasks, not {given!r:.80}.")
    return [real_number("a task's weight", weight, 1e18) for weight in given]
