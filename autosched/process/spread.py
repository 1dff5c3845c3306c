"""Running independent calls in parallel, in child processes."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Self, TypeVar

from autosched.errors import AutoschedError
from autosched.process.failures import StartFailed
from autosched.process.worker import Worker, wait

T = TypeVar("T")
_MOST_CHILDREN = 8


class Spread:
    """Up to `count` children, which start when they are needed and end with the `with` block."""

    def __init__(self, name: str, preload: Sequence[str], count: int) -> None:
        self._workers = [Worker(name, preload=preload) for _ in range(min(count, _MOST_CHILDREN))]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for worker in self._workers:
            worker.close()

    @property
    def has_started(self) -> bool:
        return any(worker.pid for worker in self._workers)

    def start(self) -> None:
        with contextlib.suppress(StartFailed):
            for worker in self._workers:
                worker.start()

    def run(
        self, function: Callable[..., T], calls: Sequence[Sequence[object]], deadline: float = math.inf
    ) -> Iterator[tuple[int, T]]:
        """Each call's number and result, as they come. One that fails, or is not done by `deadline`, is left out."""
        waiting, running = list(reversed(range(len(calls)))), dict[Worker, int]()

        def hand_out() -> None:
            for worker in self._workers:
                if waiting and not worker.busy:
                    running[worker] = waiting.pop()
                    worker.submit(function, *calls[running[worker]])

        with contextlib.suppress(StartFailed):
            hand_out()
            while running and (finished := wait(list(running), deadline)):
                results = {}
                for worker in finished:
                    number = running.pop(worker)
                    try:
                        results[number] = worker.result()
                    except StartFailed:
                        raise
                    except AutoschedError:
                        continue
                hand_out()  # The children need not wait for what the caller does with a result.
                yield from results.items()
