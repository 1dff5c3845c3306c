"""Calling functions in a supervised child."""

from __future__ import annotations

import contextlib
import logging
import math
import pickle
import subprocess
import threading
import time
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, Self, TypeVar

from autosched.process.budget import make_room, memory_budget
from autosched.process.child import Child
from autosched.process.deadline import check_deadline
from autosched.process.failures import (
    Crashed,
    Killed,
    OutOfMemory,
    StartFailed,
    TimedOut,
    WorkerError,
    cause_of_death,
    repeated,
)
from autosched.process.frames import Garbled

T = TypeVar("T")

START_TIMEOUT = 120.0
_FAILED_STARTS, _KILLED_STARTS = 3, 10
"""So many in a row end a call. A signal says less about the next start than an error or a hang does."""
_CHECK_INTERVAL = 0.1
_log = logging.getLogger(__name__)
_losses: ContextVar[Counter[str] | None] = ContextVar("losses", default=None)


@contextlib.contextmanager
def counting_losses(losses: Counter[str]) -> Iterator[None]:
    """Count the children that this thread loses, by their name and the cause."""
    token = _losses.set(losses)
    try:
        yield
    finally:
        _losses.reset(token)


class Worker:
    """A long-lived child that runs one call at a time. It starts on first use, and again after any failure.

    Functions and arguments travel by `pickle`. The modules in `preload` are imported before any call's time starts
    to count. `memory_limit` is in resident bytes, and the budget of all children holds besides. A child that is lost
    as it starts has not seen its call, which goes to a new one.
    """

    def __init__(self, name: str, *, preload: Sequence[str] = (), memory_limit: int | None = None) -> None:
        self.name = name
        self.holds: dict[Any, Any] = {}
        """What the owner has cached in the child. It is cleared when the child ends."""
        self.calls = 0
        """How many the present child has been sent."""
        self._preload = list(preload)
        self._budget = memory_budget()
        self._memory_limit = memory_limit or self._budget
        self._request = b""
        self._starts = 0
        self._child: Child | None = None
        self._kill: Callable[[], object] = lambda: None
        self._failure: WorkerError | None = None
        self._busy = False
        self._was_ready = False
        self._timeout = math.inf
        self._waited = self._checked_at = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def pid(self) -> int | None:
        return None if self._child is None else self._child.process.pid

    @property
    def busy(self) -> bool:
        """Whether a call's result is yet to be collected."""
        return self._busy

    def start(self) -> None:
        """Launch the child, if there is none, without waiting for it."""
        if self._child is None:
            self._child = repeated(self._launch, StartFailed)
            _log.debug("Started the %s as process %d", self.name, self._child.process.pid)
            self._kill = weakref.finalize(self, self._child.kill)

    def close(self) -> None:
        """Kill the child and its children. A later call starts another."""
        self._kill()
        self._child, self._failure, self._busy, self.calls = None, None, False, 0
        self._request = b""
        self.holds.clear()

    def call(self, function: Callable[..., T], *args: object, timeout: float = math.inf) -> T:
        self.submit(function, *args, timeout=timeout)
        result: T = self.result()
        return result

    def submit(self, function: Callable[..., object], *args: object, timeout: float = math.inf) -> None:
        """Begin a call. `result` must follow, or `close`."""
        assert not self._busy, f"the {self.name} is still in a call"
        self._request = pickle.dumps((function, args), pickle.HIGHEST_PROTOCOL)
        self._send()
        self._busy, self._timeout, self._starts = True, timeout, 1
        self.calls += 1

    def result(self) -> Any:
        """Wait for the call's value. Raises a `WorkerError`, or the `AutoschedError` that the function raised."""
        wait([self])
        assert self._child is not None
        if failure := self._failure:
            words = self._child.last_output()
            self.close()
            self._count(failure)
            raise type(failure)(f"{failure}; its last output was:\n{words}") if words else failure
        self._busy, self._request = False, b""
        self._child.inspect()
        error, value = pickle.loads(self._child.replies.popleft())
        if error is not None:
            raise error
        return value

    def _launch(self) -> Child:
        try:
            return Child(self._preload)
        except OSError as error:
            raise StartFailed(f"the {self.name} could not start: {error}") from error

    def _send(self) -> None:
        self.start()
        assert self._child is not None
        self._was_ready, self._waited, self._checked_at = self._child.ready, 0.0, time.monotonic()
        if self._was_ready and self._child.ended is not None:
            self._failure = Killed(f"the {self.name} ended between two calls")
        self._child.send(self._request)

    def _count(self, failure: WorkerError) -> None:
        _log.info("Lost a child: %s", failure)
        if (losses := _losses.get()) is not None:
            losses[f"{self.name} {failure.cause}"] += 1

    def _finished(self) -> bool:
        assert self._busy and self._child is not None, f"the {self.name} has no call to wait for"
        if self._failure is None and not self._child.replies and (failure := self._supervise(self._child)):
            self._kill()
            self._failure = failure if self._child.ready else self._start_again(failure)
        return bool(self._failure or self._child.replies)

    def _start_again(self, failure: WorkerError) -> WorkerError | None:
        """Gives the failure that ends the call, if there have been too many."""
        lost = self._child
        assert lost is not None
        by_signal = not isinstance(failure, TimedOut) and (lost.process.returncode or 0) < 0
        if self._starts >= (_KILLED_STARTS if by_signal or isinstance(failure, Killed) else _FAILED_STARTS):
            return StartFailed(f"{failure} as it started, which failed {self._starts} times in a row")
        self._count(failure)
        self._child, self._starts = None, self._starts + 1
        try:
            self._send()
        except StartFailed as error:
            self._child = lost
            return error
        return self._failure

    def _supervise(self, child: Child) -> WorkerError | None:
        now = time.monotonic()
        if child.ended is not None:
            return self._diagnose_exit(child)
        if child.ready and not self._was_ready:
            self._was_ready, self._waited, self._checked_at = True, 0.0, now
        if now - self._checked_at < _CHECK_INTERVAL / 2:
            return None
        # A long gap means that we were suspended, by Ctrl-Z or a closed lid, which is not the child's fault.
        self._waited += min(now - self._checked_at, 1.0)
        self._checked_at = now
        if child.process.poll() is not None:  # No end of file comes while a fork of it holds the pipe.
            return self._diagnose_exit(child)
        if child.inspect():
            return Killed(f"the {self.name} was stopped from outside")
        if child.resident > self._memory_limit:
            return OutOfMemory(f"the {self.name} used more than {self._memory_limit >> 20} MiB of memory")
        make_room(self._budget)
        # Not `child.ready`, which another thread may have set since: `_waited` would then be the time to start.
        if not self._was_ready and self._waited > START_TIMEOUT:
            return TimedOut(f"the {self.name} hung for {START_TIMEOUT:g} s")
        if self._was_ready and self._waited > self._timeout:
            return TimedOut(f"the {self.name} did not finish within {self._timeout:g} s")
        return None

    def _diagnose_exit(self, child: Child) -> WorkerError:
        if child.evicted:
            words = f"the {self.name} and the other children used more than {self._budget >> 20} MiB of memory"
            return child.evicted(words)
        if not isinstance(child.ended, Garbled):
            with contextlib.suppress(subprocess.TimeoutExpired):
                kind, words = cause_of_death(child.process.wait(1))
                return kind(f"the {self.name} {words}")
        return Crashed(f"the {self.name} sent garbage in place of an answer")


def wait(workers: Sequence[Worker], deadline: float = math.inf) -> list[Worker]:
    """Supervise calls until some have a result, and return their workers; or none, at `time.monotonic()` `deadline`.

    An exception in the wait, such as `KeyboardInterrupt`, closes the workers: their answers would go to the wrong call.
    """
    news = threading.Event()
    for worker in workers:
        assert worker._child is not None
        worker._child.news = news
    try:
        while True:
            news.clear()
            finished = [worker for worker in workers if worker._finished()]
            left = deadline - time.monotonic()
            if finished or left <= 0:
                return finished
            check_deadline()
            news.wait(min(_CHECK_INTERVAL, left))
    except BaseException:
        for worker in workers:
            worker.close()
        raise
