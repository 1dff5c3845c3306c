"""A record is a pair: what was measured, and the result."""

from __future__ import annotations

import json
import math
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from autosched.errors import ScheduleError
from autosched.schedule.nest import resolve
from autosched.schedule.schedule import Schedule
from autosched.target import Hardware
from autosched.target.dots import dots_of
from autosched.task import Task, suits


class ErrorNo(IntEnum):
    """Why a trial failed. The numbers are Ansor's."""

    NO_ERROR = 0
    INVALID_SCHEDULE = 1
    COMPILE_HOST = 2
    COMPILE_DEVICE = 3
    RUNTIME = 4
    WRONG_ANSWER = 5
    BUILD_TIMEOUT = 6
    RUN_TIMEOUT = 7
    UNKNOWN = 8

    @property
    def cause(self) -> str:
        """The name under which summaries count this failure."""
        return self.name.lower()


class MeasureInput:
    """One schedule of one task, on one machine.

    `state` may be given as JSON text, which is parsed on first use: of a large file only the best few are ever needed.
    `weight_bytes` is the size of the constants of the task's network or loop, or 0 to time with warm caches. `count` is
    how often the task runs there.
    """

    __slots__ = ("_state", "count", "hardware", "task", "weight_bytes")

    def __init__(
        self, task: Task, hardware: Hardware, state: Schedule | str, weight_bytes: int = 0, count: float = 1
    ) -> None:
        self.task = task
        self.hardware = hardware
        self._state = state
        self.weight_bytes = weight_bytes
        self.count = count

    @property
    def state(self) -> Schedule:
        if isinstance(self._state, str):
            try:
                data = json.loads(self._state)
            except (ValueError, RecursionError) as error:
                raise ScheduleError(f"the record's schedule is not valid JSON: {error}") from None
            self._state = Schedule.from_json(self.task, data)
        return self._state

    @property
    def state_json(self) -> str:
        """The schedule as one line of JSON."""
        if isinstance(self._state, str):
            return self._state
        return json.dumps(self._state.to_json(), separators=(",", ":"))

    def check(self) -> None:
        """Raise an `AutoschedError` unless the steps apply to the task. A file's may not, if it was edited."""
        resolve(self.state.state())

    def is_ruled_out_for(self, task: Task) -> bool:
        """Whether it uses a fast algorithm that a caller's task of the same key does not allow."""
        others = self.task.variants.keys() - task.variants.keys()
        return any(f'"variant":{json.dumps(name)}' in self.state_json for name in others)

    def suits(self, hardware: Hardware) -> bool:
        """Whether a processor has its dot instructions, and the units for its variant. If not, it would be slow."""
        if not all(suits(name, hardware) for name in re.findall(r'"variant":"(\w+)"', self.state_json)):
            return False
        used = re.findall(r'"tensorize","\w+","\w+","(\w+)"', self.state_json)
        return not used or set(used) <= {dot.name for dot in dots_of(hardware)}

    def for_task(self, task: Task) -> MeasureInput:
        """The same steps on a caller's own task of the same key, which has the caller's names and input data."""
        return MeasureInput(task, self.hardware, self.state_json, self.weight_bytes, self.count)

    def __repr__(self) -> str:
        return f"MeasureInput({self.task.desc or self.task.key!r}, {self.state_json})"


@dataclass(frozen=True, slots=True)
class MeasureResult:
    """`costs` are the timings of one run, `all_cost` is what the whole trial took; both in seconds."""

    costs: Sequence[float]
    error_no: ErrorNo = ErrorNo.NO_ERROR
    error_msg: str = ""
    all_cost: float = 0.0
    timestamp: float = field(default_factory=time.time)
    settled: bool = False
    """No trial, but a schedule that release 0.1 chose by timing the whole network, with its time there."""
    drift: float = 1.0
    """How much the machine has slowed: the factor that makes the task's earlier costs comparable with these."""

    @property
    def seconds(self) -> float:
        """The mean of `costs`, by which schedules are ranked; infinite for a failure."""
        return sum(self.costs) / len(self.costs) if self.costs and not self.error_no else math.inf


Record = tuple[MeasureInput, MeasureResult]
