"""Checking and timing candidates one at a time, by way of a child."""

from __future__ import annotations

import math
import time
import zlib
from abc import ABC, abstractmethod
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from autosched.drivers import GpuError
from autosched.errors import AutoschedError
from autosched.measure import bench
from autosched.measure.check.fixture import StrayWrite, WrongAnswer
from autosched.measure.loaded import Job
from autosched.measure.noise import NoiseMonitor
from autosched.measure.settings import Settings
from autosched.measure.timing import Timing
from autosched.measure.trial import ATTEMPTS, Candidate, Incumbent, failed
from autosched.process.failures import Crashed, Killed, OutOfMemory, Raised, StartFailed, TimedOut
from autosched.process.worker import Worker, wait
from autosched.records.record import ErrorNo, MeasureInput, MeasureResult
from autosched.runtime.network.image import Image, RunResult
from autosched.target import Hardware, Setting

T = TypeVar("T")

CALLS_PER_WORKER = 5000
"""LLVM leaks a little with every object that it loads."""
_REFERENCE_TIMEOUT = 600.0
_CAUSES = {WrongAnswer: ErrorNo.WRONG_ANSWER, TimedOut: ErrorNo.RUN_TIMEOUT, Killed: ErrorNo.UNKNOWN}


class _OutOfTime(Exception):
    pass


class SerialRunner(ABC):
    place: str
    """Names the machine that measures."""

    def __init__(self, settings: Settings, worker: Worker) -> None:
        self.settings, self._worker = settings, worker
        self._broken_best: Candidate | None = None
        self._noise: dict[str, NoiseMonitor] = defaultdict(NoiseMonitor)

    def start(self) -> None:
        self._worker.start()

    def close(self) -> None:
        self._worker.close()

    @abstractmethod
    def machine(self) -> Hardware: ...

    @abstractmethod
    def accept(self, hardware: Hardware) -> None: ...

    @abstractmethod
    def run_remote(self, image: Image, bucket: int, inputs: Sequence[np.ndarray]) -> RunResult: ...

    def run(
        self, candidates: Iterable[Candidate], best: Incumbent | None, deadline: float = math.inf
    ) -> Iterator[tuple[int, MeasureResult]]:
        """See `Runner`. A close result on a disturbed machine is timed again after the other candidates."""
        if self._worker.calls >= CALLS_PER_WORKER:
            self._worker.close()
        self._forget_task()
        queue = deque(enumerate(candidates))
        postponed: dict[int, MeasureResult] = {}
        timings: Counter[int] = Counter()
        while queue:
            index, candidate = queue.popleft()
            timings[index] += 1
            noise = self._noise[candidate.input.task.key]
            noise.watch(best.seconds if best else None)
            try:
                result, slowdown = self._trial(candidate, best, deadline, postponed.get(index))
            except _OutOfTime:
                queue.appendleft((index, candidate))
                yield from ((n, _unconfirmed(postponed[n], best)) for n, _ in queue if n in postponed)
                return
            if best and slowdown and (wanted := noise.timings_wanted(result, best.seconds, slowdown)) > 1:
                if timings[index] < wanted:
                    postponed[index] = result
                    queue.append((index, candidate))
                    continue
                result = _unconfirmed(result, best)
            if result.seconds < (best.seconds if best else math.inf):
                best = Incumbent(candidate, result.seconds)
                noise.new_best(result)
            yield index, result
            time.sleep(max(0, min(self.settings.cooldown_interval, deadline - time.monotonic())))

    def _trial(
        self, candidate: Candidate, best: Incumbent | None, deadline: float, earlier: MeasureResult | None
    ) -> tuple[MeasureResult, float | None]:
        began = time.monotonic() - (earlier.all_cost if earlier else candidate.build_seconds)
        attempt = 1
        while True:
            try:
                timing = self._attempt(candidate, best, deadline)
                result = MeasureResult(timing.costs, all_cost=time.monotonic() - began, drift=timing.drift)
                return result, timing.slowdown
            except AutoschedError as error:
                self._recover(error)
                if isinstance(error, StartFailed):
                    raise
                if not isinstance(error, Killed) or attempt == ATTEMPTS:
                    cause = next((no for kind, no in _CAUSES.items() if isinstance(error, kind)), ErrorNo.RUNTIME)
                    return failed(cause, error, time.monotonic() - began), None
            attempt += 1

    def _attempt(self, candidate: Candidate, best: Incumbent | None, deadline: float) -> Timing:
        if best and best.candidate is not self._broken_best and self._worker.holds.get("best") is not best:
            self._set_best(best, candidate.input, deadline)
        self._select(candidate.input, deadline)
        timeout = self._call_timeout(self.settings.trial_timeout(against_best=best is not None))
        return self._call(bench.trial, _job(candidate), self.settings.plan, timeout=timeout, deadline=deadline)

    def _select(self, inp: MeasureInput, deadline: float) -> None:
        if "task" not in self._worker.holds:
            try:
                self._prepare(inp, deadline)
            except Crashed as error:  # No candidate has run, so none is to blame.
                raise Killed(f"{error}, as it prepared the task") from error
            self._worker.holds["task"] = True

    def _prepare(self, inp: MeasureInput, deadline: float) -> None:
        key = inp.task.key, *((n, zlib.crc32(each.tobytes())) for n, each in inp.task.inputs.items())
        request = key, self.settings.cold_bytes(inp)
        if not self._call(bench.select, *request, timeout=_REFERENCE_TIMEOUT, deadline=deadline):
            self._call(bench.select, *request, inp.task, timeout=_REFERENCE_TIMEOUT, deadline=deadline)

    def _forget_task(self) -> None:
        for name in ("task", "best"):
            self._worker.holds.pop(name, None)

    def _call_timeout(self, seconds: float) -> float:
        """The timeout of a call to the child, in which a candidate may run for `seconds`."""
        return seconds

    def _recover(self, error: AutoschedError) -> None:
        if isinstance(
            error, StrayWrite | Raised | OutOfMemory | GpuError
        ):  # the child lives, but its state is in doubt
            self._worker.close()

    def _set_best(self, best: Incumbent, inp: MeasureInput, deadline: float) -> None:
        self._select(inp, deadline)
        try:
            timeout = self._call_timeout(self.settings.timeout)
            self._call(bench.set_best, _job(best.candidate), best.seconds, timeout=timeout, deadline=deadline)
            self._worker.holds["best"] = best
        except (Killed, StartFailed):
            raise
        except AutoschedError:  # An old record's schedule may no longer work. That is not the candidate's fault.
            self._broken_best = best.candidate
            self._worker.close()

    def _call(self, function: Callable[..., T], *args: object, timeout: float, deadline: float) -> T:
        if time.monotonic() >= deadline:
            raise _OutOfTime
        self._worker.submit(function, *args, timeout=timeout)
        if not wait([self._worker], deadline):
            self._worker.close()
            raise _OutOfTime
        result: T = self._worker.result()
        return result


def _job(candidate: Candidate) -> Job:
    inp = candidate.input
    return Job(candidate.module, inp.state.variant, Setting(inp.hardware, inp.weight_bytes))


def _unconfirmed(result: MeasureResult, best: Incumbent | None) -> MeasureResult:
    """Scales a result that was only ever timed during a disturbance, so that it does not become the best."""
    assert best is not None
    factor = max(1 / result.drift, 1.001 * best.seconds / result.seconds)
    return MeasureResult(tuple(cost * factor for cost in result.costs), all_cost=result.all_cost)
