"""A network with its default schedules against the tuned one, and both against a peer."""

import math
import statistics
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

from autosched.cli.peer import comparison, open_peer, relative_error
from autosched.cli.subject import Subject
from autosched.runtime.network.executor import Executor
from autosched.runtime.timings import turns, typical

_FEWEST_CALLS = 6
"""Of each contestant, in `turns`."""
_LEAST_S = 1.0
_LEAST_CHANGE, _STANDARD_ERRORS = 0.03, 4


class Contest:
    """Made before tuning, so that inputs that do not fit and a peer that cannot run cost no tuning."""

    def __init__(self, subject: Subject, before: Executor, against: str | None) -> None:
        self._subject, self._against, began = subject, against, time.monotonic()
        if subject.is_remote:
            self._before, (self._inputs, first) = before, subject.feed.run_remote(before, subject.runner)
            self._first_s, self.least_s = first.timings.median, 2 * (time.monotonic() - began)
        else:
            self._before, self._inputs = subject.feed.here(before)
            began = time.monotonic()
            self._before.run(self._inputs)
            self.least_s = max(_LEAST_S, _FEWEST_CALLS * (3 if against else 2) * (time.monotonic() - began))
        self._codes = _codes(before)
        self._peer = open_peer(subject, self._inputs) if against else None

    def hold(self, after: Executor, deadline: float) -> dict[str, Any]:
        """The same code is not timed twice: any difference would be noise."""
        subject, peer, has_changed = self._subject, self._peer, _codes(after) != self._codes
        if subject.is_remote:
            outputs, timings, _ = subject.feed.run_remote(after, subject.runner)[1]
            rounds = [[timings.median]]
            if has_changed:
                again_s = subject.feed.run_remote(self._before, subject.runner)[1].timings.median
                rounds = [[self._first_s, timings.median], [again_s, timings.median]]
        else:
            after = subject.feed.here(after)[0]
            outputs, nets = after.run(self._inputs), [self._before, after] if has_changed else [after]
            ours = [partial(net.run, self._inputs) for net in nets]
            rounds = turns([*ours, peer] if peer else ours, max(_LEAST_S, deadline - time.monotonic()))
        seconds = typical(rounds)
        theirs_s = seconds.pop() if peer and not subject.is_remote else None
        against = None
        if peer and self._against:
            against = comparison(self._against, seconds[-1], theirs_s, relative_error(outputs, peer()))
        change = _change([each[0] / each[1] for each in rounds]) if has_changed else "none"
        return {"before_s": seconds[0], "after_s": seconds[-1], "change": change, "against": against}


def _codes(net: Executor) -> list[bytes]:
    return [layer.code.code for bucket in net._image.buckets for layer in bucket.layers]


def _change(speedups: Sequence[float]) -> str:
    """From each round's speed-up. Two copies of one network differ by a few percent, as their memory lies elsewhere."""
    logs = list(map(math.log, speedups))
    gain, error = statistics.median(logs), statistics.stdev(logs) / math.sqrt(len(logs))
    if abs(gain) <= max(_LEAST_CHANGE, _STANDARD_ERRORS * error):
        return "noise"
    return "faster" if gain > 0 else "slower"
