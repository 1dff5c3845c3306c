"""Ansor's estimate of how much another round of a task would lower the objective."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from autosched.search.policy.history import History

Objective = Callable[[Sequence[float]], float]

_STEP = 1e-3
_EXPECTED_GAIN = 0.3
"""The share of its distance from the lower bound that a task is expected to close in its first round."""
_FEWEST_ROUNDS = 0.5
"""The fewest rounds that a task counts as having had."""


@dataclass
class TaskProgress:
    """What the choice between tasks needs to know of one."""

    history: History
    flop_ct: int
    similarity_class: Hashable | None
    lower_bound_s: float = 0.0
    """A latency that cannot be beaten."""


@dataclass(frozen=True)
class Gradient:
    """With `g` a task's best latency after `t` rounds, and `f` the objective:

        gain     = ∂f/∂g · (alpha · backward + (1 − alpha) · forward)
        backward = (g(t − window) − g(t)) / window
        forward  = max(expected gain · (g − lower bound) / t²,  g − beta · flops / best rate among similar tasks)

    Ansor expects g / t, as it starts from random programs. From a good default most of the gain comes in the first
    two rounds, and g / t would keep sending trials to a heavy task that cannot improve.

    Rounds vary in size, so `t` is trials divided by the present size. All but the lower bounds follows from the
    histories, which is why a resumed run chooses as the interrupted one would have.
    """

    objective: Objective
    alpha: float
    beta: float
    window: int

    def gains(self, tasks: Sequence[TaskProgress], round_size: int) -> list[float]:
        latencies = [task.history.latency for task in tasks]
        # A task that has only failed so far is taken to be as slow as the slowest.
        unknown = max(filter(math.isfinite, latencies), default=1.0)
        latencies = [min(latency, unknown) for latency in latencies]
        fastest: dict[Hashable, TaskProgress] = {}
        for task in sorted(tasks, key=_rate):
            if task.similarity_class is not None:
                fastest[task.similarity_class] = task
        now = self.objective(latencies)
        gains = []
        for index, (task, g) in enumerate(zip(tasks, latencies)):
            lower = self.objective([*latencies[:index], g * (1 - _STEP), *latencies[index + 1 :]])
            decrease = self._decrease(task, fastest.get(task.similarity_class), round_size) if task.history.best else g
            gains.append((now - lower) / (g * _STEP) * decrease)
        return gains

    def _decrease(self, task: TaskProgress, fastest: TaskProgress | None, round_size: int) -> float:
        """How much one more round lowers a task's latency. `fastest` has the best rate among similar tasks."""
        g, window = task.history.latency, self.window * round_size
        backward = (task.history.latency_before(window) - g) / self.window
        room = max(0.0, g - task.lower_bound_s)
        forward = _EXPECTED_GAIN * room / max(_FEWEST_ROUNDS, len(task.history) / round_size) ** 2
        # A task that stays behind with a window more of trials than the fastest is not so similar after all.
        if fastest is not None and _rate(fastest) and len(task.history) < len(fastest.history) + window:
            forward = max(forward, g - self.beta * task.flop_ct / _rate(fastest))
        return min(room, self.alpha * backward + (1 - self.alpha) * forward)


def _rate(task: TaskProgress) -> float:
    return task.flop_ct / task.history.latency
