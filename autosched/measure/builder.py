"""Compiling candidates in a pool of long-lived children."""

from __future__ import annotations

import dataclasses
import functools
import math
import pickle
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from typing import Any

from autosched.arguments import check_duration, whole_number
from autosched.errors import ArgumentError, AutoschedError, ScheduleError
from autosched.measure.trial import ATTEMPTS, Candidate, failed
from autosched.process.budget import memory_budget
from autosched.process.failures import Crashed, Killed, StartFailed, TimedOut
from autosched.process.imports import pickle_user_code
from autosched.process.worker import Worker, wait
from autosched.records.record import ErrorNo, MeasureInput, MeasureResult
from autosched.runtime.module import Module
from autosched.schedule.schedule import Schedule
from autosched.target import Hardware
from autosched.target.cores import usable_cpus
from autosched.task import Task

BuildFunction = Callable[[Schedule, Hardware], Module]

BUILDS_PER_WORKER = 1000
"""LLVM leaks a little with every build."""
_MOST_WORKERS = 16
_BYTES_PER_WORKER = 384 << 20
"""Of the memory budget: what a builder takes, and a share for the runner and the trainer."""
_BUILDING_SHARE = 0.7
"""Of the time to a deadline: what is built must still be timed."""
_CAUSES = {ScheduleError: ErrorNo.INVALID_SCHEDULE, TimedOut: ErrorNo.BUILD_TIMEOUT, Killed: ErrorNo.UNKNOWN}


class LocalBuilder:
    """Builds on this machine, `n_parallel` candidates at a time, each within `timeout` seconds.

    `build_func` is "default", or a function from a schedule and its hardware to a compiled module. "ndk" is the same
    as "default": the target decides what is built, and Android needs no toolchain of its own.
    """

    def __init__(
        self, timeout: float = 15, n_parallel: int | None = None, build_func: str | BuildFunction = "default"
    ) -> None:
        check_duration("timeout", timeout, zero=False)
        self.timeout = timeout
        fitting = min(usable_cpus(), _MOST_WORKERS, max(1, memory_budget() // _BYTES_PER_WORKER))
        self.n_parallel = whole_number("n_parallel", n_parallel, 1) or fitting
        self.build_func = build_func
        self._function = _pickled(build_func)
        preload = [__name__, "autosched.backends.build", "llvmlite.binding"]
        self._workers = [Worker("builder", preload=preload) for _ in range(self.n_parallel)]

    def start(self) -> None:
        for worker in self._workers:
            worker.start()

    def close(self) -> None:
        for worker in self._workers:
            worker.close()

    def build(self, inputs: Sequence[MeasureInput], deadline: float = math.inf) -> list[Candidate | MeasureResult]:
        """A candidate or a failure for each input; near the deadline, for the first ones only."""
        last_start = time.monotonic() + _BUILDING_SHARE * (deadline - time.monotonic())
        waiting = deque(range(len(inputs)))
        running: dict[Worker, tuple[int, float]] = {}
        attempts: Counter[int] = Counter()
        outcomes: dict[int, Candidate | MeasureResult] = {}
        try:
            while True:
                for worker in self._workers:
                    if waiting and not worker.busy and time.monotonic() < last_start:
                        running[worker] = waiting[0], time.monotonic()
                        self._submit(worker, inputs[waiting.popleft()])
                if not running or not (finished := wait(list(running), deadline)):
                    break
                for worker in finished:
                    index, began = running.pop(worker)
                    attempts[index] += 1
                    outcome = _collect(worker, inputs[index], time.monotonic() - began, attempts[index])
                    if outcome is None:
                        waiting.appendleft(index)
                    else:
                        outcomes[index] = outcome
        finally:
            for worker in running:
                worker.close()
        count = next(index for index in range(len(inputs) + 1) if index not in outcomes)
        return [outcomes[index] for index in range(count)]

    def _submit(self, worker: Worker, inp: MeasureInput) -> None:
        if worker.calls >= BUILDS_PER_WORKER:
            worker.close()
        key = (inp.task.key, *(variant.key for variant in inp.task.variants.values()), *inp.task.variants)
        if key not in worker.holds:
            worker.holds[key] = pickle.dumps(dataclasses.replace(inp.task, inputs={}))
        worker.submit(_build, self._function, worker.holds[key], inp.state_json, inp.hardware, timeout=self.timeout)


def _collect(worker: Worker, inp: MeasureInput, waited: float, attempt: int) -> Candidate | MeasureResult | None:
    """`None` asks for another attempt."""
    try:
        return Candidate(inp, *worker.result())
    except StartFailed:
        raise
    except AutoschedError as error:
        # A fault's signal may come from outside too. A build that is to blame crashes again.
        if (isinstance(error, Killed) and attempt < ATTEMPTS) or (isinstance(error, Crashed) and attempt == 1):
            return None
        cause = next((number for kind, number in _CAUSES.items() if isinstance(error, kind)), ErrorNo.COMPILE_HOST)
        return failed(cause, error, waited)


def _pickled(build_func: str | BuildFunction) -> bytes | None:
    if build_func in ("default", "ndk"):
        return None
    if not callable(build_func):
        raise ArgumentError(f'build_func must be "default", "ndk" or a function, not {build_func!r}')
    try:
        return pickle_user_code(build_func)
    except (pickle.PicklingError, TypeError) as error:
        raise ArgumentError(f"build_func runs in another process, so it must be picklable: {error}") from error


# The rest runs in the child.


def _build(function: bytes | None, task: bytes, state: str, hardware: Hardware) -> tuple[Module, float]:
    from autosched.backends.build import compile_schedule

    began = time.perf_counter()
    own_task: Task = _unpickled(task)
    build: BuildFunction = compile_schedule if function is None else _unpickled(function)
    module = build(MeasureInput(own_task, hardware, state).state, hardware)
    if not isinstance(module, Module):
        raise ArgumentError(f"build_func must return a compiled module, not {type(module).__name__}")
    return module, time.perf_counter() - began


@functools.lru_cache(maxsize=256)
def _unpickled(data: bytes) -> Any:
    """The same object every time, so that the compiler's analyses of a task are reused."""
    return pickle.loads(data)
