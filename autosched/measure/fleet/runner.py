"""Spreading a round's candidates over the workers of one key."""

from __future__ import annotations

import contextlib
import itertools
import math
import pickle
import queue
import socket
import time
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from autosched.arguments import is_whole, whole_number
from autosched.errors import ArgumentError, AutoschedError
from autosched.measure.drift import Drift
from autosched.measure.fleet.tracker import FleetError, Tracker, Unreachable
from autosched.measure.fleet.worker import WorkerInfo, perform
from autosched.measure.settings import WHICH_DEVICE, Settings
from autosched.measure.trial import ATTEMPTS, Candidate, Incumbent, failed, warn_of_cores
from autosched.process.failures import Killed, StartFailed, repeated
from autosched.records.record import ErrorNo, MeasureResult
from autosched.runtime.network.image import Image, RunResult
from autosched.spellings import also_takes
from autosched.target import Hardware, TargetError

PATIENCE_S = 600.0
"""How long to wait for a worker or the tracker to come back, when none is left."""
_POLL_S = 1.0
_QUEUED_PER_WORKER = 2
"""A worker never idles, priorities have something to choose from, and another tuner waits for little."""


@dataclass(slots=True)
class _Submission:
    index: int
    candidate: Candidate
    against: Incumbent | None = None
    drift: float = 1.0
    """The round's drift when it was submitted."""
    attempts: int = 0


class RPCRunner:
    """Measures on all the machines that are registered under `key` at the tracker `host:port`.

    A higher `priority` goes first. At most `n_parallel` trials are under way at once. `security` is a
    `distributed.Security`, for TLS. The other arguments are `LocalRunner`'s.
    """

    @also_takes("device", refused={"device": WHICH_DEVICE})
    def __init__(
        self,
        key: str,
        host: str,
        port: int,
        priority: int = 1,
        n_parallel: int | None = None,
        timeout: float = 10,
        number: int | None = None,
        repeat: int | None = None,
        min_repeat_ms: float | None = None,
        cooldown_interval: float = 0,
        enable_cpu_cache_flush: bool | None = None,
        *,
        security: Any = None,
    ) -> None:
        if not isinstance(key, str) or not key:
            raise ArgumentError(f"key must be the name that the workers were started with, not {key!r}.")
        if not is_whole(priority):
            raise ArgumentError(f"priority must be a whole number, not {priority!r}.")
        n_parallel = whole_number("n_parallel", n_parallel, 1)
        self.settings = Settings(timeout, number, repeat, min_repeat_ms, cooldown_interval, enable_cpu_cache_flush)
        self._key, self._priority, self._most = key, int(priority), n_parallel or math.inf
        self._tracker = Tracker(host, port, security)
        self._machine: Hardware | None = None
        self.width, self.overlaps = 1, False
        self._next_poll = 0.0
        self._empty_since: float | None = None

    def __str__(self) -> str:
        return f"{self._key!r} at {self._tracker.address}"

    def start(self) -> None:
        pass

    def close(self) -> None:
        self._tracker.close()

    def machine(self) -> Hardware:
        if not (infos := self._tracker.infos(self._key)):
            keys = ", ".join(f"{key!r} ({len(each)})" for key, each in sorted(self._tracker.keys().items()))
            raise FleetError(
                f"No worker is registered as {self}. {f'The keys there are {keys}.' if keys else 'It has no keys.'} "
                "Start one with `autosched worker --tracker HOST:PORT --key KEY`."
            )
        self._machine = infos[0].hardware
        self._note_workers(infos)
        return self._machine

    def accept(self, hardware: Hardware) -> None:
        """Checks only the architecture. Each worker checks the features, and gives its own message."""
        if hardware.arch != (machine := self._machine or self.machine()).arch:
            raise TargetError(f"The code is for {hardware.triple}, and {self} is {machine.triple}.")
        warn_of_cores(hardware, machine.num_cores, str(self))

    def run(
        self, candidates: Iterable[Candidate], best: Incumbent | None, deadline: float = math.inf
    ) -> Iterator[tuple[int, MeasureResult]]:
        """See `Runner`."""
        waiting = (_Submission(*each) for each in enumerate(candidates))
        ready: list[_Submission] = []
        running: dict[Any, _Submission] = {}
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        drift = Drift()
        try:
            while time.monotonic() < deadline:
                # Times compare only by way of a best schedule, so the first success goes exclusive.
                room = len(running) < (min(self._most, _QUEUED_PER_WORKER * self.width) if best else 1)
                if room and finished.empty() and not ready:
                    ready += itertools.islice(waiting, 1)
                if not (running or ready):
                    return
                if self._poll_workers() and room and ready:
                    with contextlib.suppress(Unreachable):  # which the next poll finds too
                        future = self._submit("measure", self.settings, ready[-1].candidate, best)
                        trial = running[future] = ready.pop()
                        trial.against, trial.drift, trial.attempts = best, drift.factor, trial.attempts + 1
                        future.add_done_callback(finished.put)
                    continue
                try:
                    future = finished.get(timeout=max(0, min(_POLL_S, deadline - time.monotonic())))
                except queue.Empty:
                    continue
                if (result := self._result(future, trial := running.pop(future))) is None:
                    ready.append(trial)
                    continue
                if trial.against is not best:  # Its ratio to a former best is what holds.
                    factor = drift.factor / trial.drift / result.drift
                    result = replace(result, costs=tuple(cost * factor for cost in result.costs), drift=1.0)
                if result.seconds < (best.seconds if best else math.inf):
                    best = Incumbent(trial.candidate, result.seconds)
                    drift.add(result)
                yield trial.index, result
        finally:
            for future in running:
                future.release()

    def run_remote(self, image: Image, bucket: int, inputs: Sequence[np.ndarray]) -> RunResult:
        self.machine()
        self.accept(image.hardware)
        return repeated(lambda: self._run_remote(image, bucket, inputs), Killed)

    def _run_remote(self, image: Image, bucket: int, inputs: Sequence[np.ndarray]) -> RunResult:
        future = self._submit("run_remote", image, bucket, inputs)
        while not future.done():
            self._poll_workers()
            time.sleep(0.05)
        if isinstance(outcome := _outcome(future), AutoschedError):
            raise outcome
        return outcome

    def _note_workers(self, infos: Sequence[WorkerInfo]) -> None:
        self.width = int(min(len(infos), self._most))
        self.overlaps = all(info.host != socket.gethostname() for info in infos)
        self._next_poll, self._empty_since = time.monotonic() + _POLL_S, None

    def _poll_workers(self) -> bool:
        """Whether any worker is there."""
        if time.monotonic() >= self._next_poll:
            with contextlib.suppress(Unreachable):
                if infos := self._tracker.infos(self._key):
                    self._note_workers(infos)
                    return True
            self._next_poll = time.monotonic() + _POLL_S
            if self._empty_since is None:
                warnings.warn(f"No worker is left as {self}. Waiting {PATIENCE_S:g} s for one.", stacklevel=2)
                self._empty_since = time.monotonic()
            if time.monotonic() > self._empty_since + PATIENCE_S:
                raise FleetError(f"No worker has come back as {self}. Start one, and resume from the records.")
        return self._empty_since is None

    def _submit(self, method: str, *arguments: object) -> Any:
        request = pickle.dumps((self._machine, method, arguments), pickle.HIGHEST_PROTOCOL)
        options = {"resources": {self._key: 1}, "priority": self._priority, "fifo_timeout": "0ms", "pure": False}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._tracker.client.submit(perform, request, **options)

    def _result(self, future: Any, trial: _Submission) -> MeasureResult | None:
        """`None` asks for another attempt."""
        if isinstance(outcome := _outcome(future), MeasureResult):
            return outcome
        if isinstance(outcome, Killed | StartFailed) and trial.attempts < ATTEMPTS:
            if isinstance(outcome, StartFailed):
                warnings.warn(f"A worker of {self} cannot measure: {outcome}", stacklevel=2)
                time.sleep(_POLL_S)  # in which it leaves
            self._next_poll = 0
            return None
        if isinstance(outcome, Killed):
            return failed(ErrorNo.UNKNOWN, outcome, trial.candidate.build_seconds)
        raise outcome


def _outcome(future: Any) -> Any:
    """What the worker gave, or an `AutoschedError`."""
    from concurrent.futures import CancelledError

    from distributed import KilledWorker

    try:
        return pickle.loads(future.result(timeout=60))
    except (KilledWorker, CancelledError, OSError) as error:
        return Killed(f"the worker or the tracker went away: {error}")
    except Exception as error:  # A worker with other packages may raise anything.
        return FleetError(f"A worker failed with {error!r}. Check that it has the same packages as this machine.")
