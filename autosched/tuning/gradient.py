"""Ansor's estimate of how much another round of a task would lower the objective."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from autosched.search.policy.history import History

Objective = Callable[[Sequence[float]], float]

_STEP = 1e-3
_HOPE = 0.3
"""The share of its distance from the floor that a task is hoped to close."""
_FEWEST_ROUNDS = 0.5
"""The fewest rounds that a task counts as having had."""


@dataclass
class Contender:
    """A task, as far as the choice between tasks needs to know it."""

    history: History
    flop_ct: int
    similarity_class: Hashable | None
    floor_s: float = 0.0
    """A latency that cannot be beaten."""


@dataclass(frozen=True)
class Gradient:
    """With `g` a task's best latency after `t` rounds, and `f` the objective:

        gain     = ∂f/∂g · (alpha · backward + (1 − alpha) · forward)
        backward = (g(t − window) − g(t)) / window
        forward  = max(hope · (g − floor) / t²,  g − beta · flops / best rate among similar tasks)

    Ansor hopes for g / t, as it starts from random programs. From a good default most of the gain comes in the first
    two rounds, and g / t would keep feeding a heavy task that has nothing left to give.

    Rounds vary in size, so `t` is trials divided by the present size. All but the floors follows from the histories,
    which is why a resumed run chooses as the interrupted one would have.
    """

    objective: Objective
    alpha: float
    beta: float
    window: int

    def gains(self, tasks: Sequence[Contender], round_size: int) -> list[float]:
        latencies = [task.history.latency for task in tasks]
        # A task that has only failed so far is taken to be as slow as the slowest.
        unknown = max(filter(math.isfinite, latencies), default=1.0)
        latencies = [min(latency, unknown) for latency in latencies]
        leaders: dict[Hashable, Contender] = {}
        for task in sorted(tasks, key=_rate):
            if task.similarity_class is not None:
                leaders[task.similarity_class] = task
        now = self.objective(latencies)
        gains = []
        for index, (task, g) in enumerate(zip(tasks, latencies)):
            lower = self.objective([*latencies[:index], g * (1 - _STEP), *latencies[index + 1 :]])
            fall = self._fall(task, leaders.get(task.similarity_class), round_size) if task.history.best else g
            gains.append((now - lower) / (g * _STEP) * fall)
        return gains

    def _fall(self, task: Contender, leader: Contender | None, round_size: int) -> float:
        g, window = task.history.latency, self.window * round_size
        backward = (task.history.latency_before(window) - g) / self.window
        room = max(0.0, g - task.floor_s)
        forward = _HOPE * room / max(_FEWEST_ROUNDS, len(task.history) / round_size) ** 2
        # A task that stays behind with a window more of trials than the leader is not so similar after all.
        if leader is not None and _rate(leader) and len(task.history) < len(leader.history) + window:
            forward = max(forward, g - self.beta * task.flop_ct / _rate(leader))
        return min(room, self.alpha * backward + (1 - self.alpha) * forward)


def _rate(task: Contender) -> float:
    return task.flop_ct / task.history.latency
