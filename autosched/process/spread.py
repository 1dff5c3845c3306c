"""Running independent calls in parallel, in child processes."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from autosched.errors import AutoschedError
from autosched.process.failures import StartFailed
from autosched.process.worker import Worker, wait

T = TypeVar("T")


def spread(
    name: str,
    function: Callable[..., T],
    calls: Sequence[Sequence[object]],
    children: int,
    deadline: float = math.inf,
) -> Iterator[tuple[int, T]]:
    """Each call's number and result, as they come. One that fails, or is not done by `deadline`, is left out."""
    waiting, running = list(reversed(range(len(calls)))), dict[Worker, int]()
    with contextlib.ExitStack() as stack, contextlib.suppress(StartFailed):
        workers = [stack.enter_context(Worker(name, preload=[function.__module__])) for _ in calls[:children]]
        while waiting or running:
            for worker in workers:
                if waiting and not worker.busy:
                    running[worker] = waiting.pop()
                    worker.submit(function, *calls[running[worker]])
            if not (finished := wait(list(running), deadline)):
                return
            for worker in finished:
                number = running.pop(worker)
                try:
                    yield number, worker.result()
                except StartFailed:
                    raise
                except AutoschedError:
                    continue
