"""Checking and timing candidates on this machine, one at a time, in a child."""

from __future__ import annotations

import contextlib
import math
import statistics
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from autosched.errors import ArgumentError, AutoschedError
from autosched.measure import bench, roofline
from autosched.measure.fixture import StrayWrite, WrongAnswer
from autosched.measure.loaded import Job
from autosched.measure.timing import Plan, Timing
from autosched.measure.trial import ATTEMPTS, Candidate, Incumbent, check_count, check_duration, failed
from autosched.process.failures import Killed, OutOfMemory, Raised, StartFailed, TimedOut, WorkerError
from autosched.process.worker import Worker, wait
from autosched.records.record import ErrorNo, MeasureInput, MeasureResult
from autosched.target import Hardware, TargetError, why_not_runnable
from autosched.target.cores import usable_cpus

T = TypeVar("T")

CALLS_PER_WORKER = 5000
"""LLVM leaks a little with every object that it loads."""
_REFERENCE_TIMEOUT = 600.0
_SAMPLING_SHARE = 0.6
"""Of the timeout: adaptive sampling must never be what exceeds it."""
_BAD_PACE = 1.25
"""Times slower than the machine has lately been at its better moments."""
_CONTENDER = 1.15
_PEAK_INTERVAL_S = 0.4
_CAUSES = {WrongAnswer: ErrorNo.WRONG_ANSWER, TimedOut: ErrorNo.RUN_TIMEOUT, Killed: ErrorNo.UNKNOWN}


class _OutOfTime(Exception):
    pass


class LocalRunner:
    """Runs candidates on this machine, each within `timeout` seconds. What is left at `None` adapts to the candidate.

    A sample is the mean of at least `number` runs that last at least `min_repeat_ms` together, and a result has
    `repeat` of them. `cooldown_interval` is a pause in seconds after each trial. `enable_cpu_cache_flush` says whether
    constants come from memory, not from the cache; by default they do as far as they would in the task's network.
    """

    def __init__(
        self,
        timeout: float = 10,
        number: int | None = None,
        repeat: int | None = None,
        min_repeat_ms: float | None = None,
        cooldown_interval: float = 0,
        enable_cpu_cache_flush: bool | None = None,
    ) -> None:
        check_duration("timeout", timeout, zero=False)
        check_count("number", number)
        check_count("repeat", repeat)
        check_duration("min_repeat_ms", 0 if min_repeat_ms is None else min_repeat_ms, zero=True)
        check_duration("cooldown_interval", cooldown_interval, zero=True)
        if enable_cpu_cache_flush not in (None, True, False):
            raise ArgumentError(f"enable_cpu_cache_flush must be True, False or None, not {enable_cpu_cache_flush!r}")
        if (repeat or 1) * (min_repeat_ms or 0) / 1000 >= timeout:
            raise ArgumentError(f"repeat × min_repeat_ms does not fit into timeout={timeout} s: raise the timeout")
        self.timeout = timeout
        self.number, self.repeat, self.min_repeat_ms = number, repeat, min_repeat_ms
        self.cooldown_interval = cooldown_interval
        self.enable_cpu_cache_flush = enable_cpu_cache_flush
        self._worker = Worker("runner", preload=[bench.__name__, "llvmlite.binding"])
        self._peaks: dict[Hardware, tuple[float, float, float]] = {}
        self._accepted: set[Hardware] = set()
        self._unfit: Candidate | None = None
        self._paces: deque[float] = deque(maxlen=256)

    def start(self) -> None:
        self._worker.start()

    def close(self) -> None:
        self._worker.close()

    def accept(self, hardware: Hardware) -> None:
        if hardware in self._accepted:
            return
        if reason := why_not_runnable(hardware):
            raise TargetError(f'cannot measure here: {reason}. Tune on such a machine, or for the target "llvm".')
        if hardware.num_cores > (cpus := usable_cpus()):
            warnings.warn(
                f"The target has {hardware.num_cores} cores, but this process may use only {cpus}: the times will "
                f"mislead. Tune with -num-cores={cpus}, or on a larger machine.",
                stacklevel=2,
            )
        self._accepted.add(hardware)

    def peak_flops(self, hardware: Hardware) -> float | None:
        """The highest seen. It is measured again at growing intervals, in case the first moments were bad ones."""
        peak, due, interval = self._peaks.get(hardware, (0.0, 0.0, _PEAK_INTERVAL_S))
        if time.monotonic() >= due:
            with contextlib.suppress(WorkerError):
                core = self._worker.call(roofline.peak_flops, replace(hardware, num_cores=1), timeout=self.timeout)
                peak = max(peak, core * hardware.num_cores)
            self._peaks[hardware] = peak, time.monotonic() + interval, 1.5 * interval
        return peak or None

    def run(
        self, candidates: Sequence[Candidate], best: Incumbent | None, deadline: float = math.inf
    ) -> Iterator[tuple[int, MeasureResult]]:
        """See `Runner`. A close call in a bad moment is put off, once, until after the other candidates."""
        if self._worker.calls >= CALLS_PER_WORKER:
            self._worker.close()
        self._worker.holds.clear()
        queue = deque(enumerate(candidates))
        put_off: dict[int, MeasureResult] = {}
        while queue:
            index, candidate = queue.popleft()
            try:
                result, pace = self._trial(candidate, best, deadline, put_off.get(index))
            except _OutOfTime:
                if index in put_off:
                    queue.appendleft((index, candidate))
                yield from ((index, _unconfirmed(put_off[index], best)) for index, _ in queue if index in put_off)
                return
            if (
                self._is_bad_moment(pace)
                and best
                and result.seconds < _CONTENDER * best.seconds
                and index not in put_off
            ):
                put_off[index] = result
                queue.append((index, candidate))
                continue
            if result.seconds < (best.seconds if best else math.inf):
                best = Incumbent(candidate, result.seconds)
            yield index, result
            time.sleep(max(0, min(self.cooldown_interval, deadline - time.monotonic())))

    def _is_bad_moment(self, pace: float | None) -> bool:
        if pace is None:
            return False
        self._paces.append(pace)
        return len(self._paces) > 3 and pace > _BAD_PACE * statistics.quantiles(self._paces)[0]

    def _trial(
        self, candidate: Candidate, best: Incumbent | None, deadline: float, earlier: MeasureResult | None
    ) -> tuple[MeasureResult, float | None]:
        began = time.monotonic() - (earlier.all_cost if earlier else candidate.build_seconds)
        attempt = 1
        while True:
            try:
                timing = self._attempt(candidate, best, deadline)
                return MeasureResult(timing.costs, all_cost=time.monotonic() - began, drift=timing.drift), timing.pace
            except StartFailed:
                raise
            except AutoschedError as error:
                if isinstance(error, StrayWrite | Raised | OutOfMemory):  # the child lives, but may be unfit
                    self._worker.close()
                if not isinstance(error, Killed) or attempt == ATTEMPTS:
                    cause = next((no for kind, no in _CAUSES.items() if isinstance(error, kind)), ErrorNo.RUNTIME)
                    return failed(cause, error, time.monotonic() - began), None
            attempt += 1

    def _attempt(self, candidate: Candidate, best: Incumbent | None, deadline: float) -> Timing:
        if best and best.candidate is not self._unfit and self._worker.holds.get("best") is not best:
            self._set_best(best, candidate.input, deadline)
        self._select(candidate.input, deadline)
        sample_seconds = None if self.min_repeat_ms is None else self.min_repeat_ms / 1000
        plan = Plan(self.number, self.repeat, sample_seconds, _SAMPLING_SHARE * self.timeout)
        # The best schedule gets as many samples as the user wants of the candidate, and not at the candidate's cost.
        timeout = self.timeout * (2 if best and (self.number or self.repeat or self.min_repeat_ms) else 1)
        return self._call(bench.trial, _job(candidate), plan, timeout=timeout, deadline=deadline)

    def _select(self, inp: MeasureInput, deadline: float) -> None:
        if "task" not in self._worker.holds:
            request = (inp.task.key, *map(id, inp.task.inputs.values())), self._cold_bytes(inp)
            if not self._call(bench.select, *request, timeout=_REFERENCE_TIMEOUT, deadline=deadline):
                self._call(bench.select, *request, inp.task, timeout=_REFERENCE_TIMEOUT, deadline=deadline)
            self._worker.holds["task"] = True

    def _set_best(self, best: Incumbent, inp: MeasureInput, deadline: float) -> None:
        self._select(inp, deadline)
        try:
            self._call(bench.set_best, _job(best.candidate), best.seconds, timeout=self.timeout, deadline=deadline)
            self._worker.holds["best"] = best
        except (Killed, StartFailed):
            raise
        except AutoschedError:  # An old record's schedule may no longer work. That is not the candidate's fault.
            self._unfit = best.candidate
            self._worker.close()

    def _cold_bytes(self, inp: MeasureInput) -> int:
        beyond_cache = 2 * max(inp.hardware.l3_bytes, inp.hardware.l2_bytes * inp.hardware.num_cores)
        if self.enable_cpu_cache_flush is None:
            return min(2 * inp.weight_bytes, beyond_cache)  # activations and other programs share the cache too
        return beyond_cache if self.enable_cpu_cache_flush else 0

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
    return Job(candidate.module, candidate.input.state.variant, candidate.input.hardware.num_cores)


def _unconfirmed(result: MeasureResult, best: Incumbent | None) -> MeasureResult:
    """A result from a bad moment, which there was no time to repeat. It must not win."""
    assert best is not None
    factor = max(1.0, 1.001 * best.seconds / result.seconds)
    return MeasureResult(tuple(cost * factor for cost in result.costs), all_cost=result.all_cost)
