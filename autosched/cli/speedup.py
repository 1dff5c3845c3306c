"""Timing a network before and after tuning, and the engine of `--against` beside both."""

import math
import statistics
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

from autosched.cli.context import ModelContext
from autosched.cli.peer import comparison, narrowing, open_peer, relative_error
from autosched.measure.paired import Rounds, calls_in_turns, ratios, typical
from autosched.runtime.network.executor import Executor

_FEWEST_CALLS = 6
"""Of each network or engine that is timed."""
_LEAST_S = 1.0
_LEAST_CHANGE, _STANDARD_ERRORS = 0.03, 4


class SpeedupTimer:
    """Made before tuning, so that wrong inputs, or an engine that cannot run the model, are reported at once."""

    def __init__(self, context: ModelContext, before: Executor, against: str | None) -> None:
        self._context, self._against, began = context, against, time.monotonic()
        if context.is_remote:
            self._before, (self._inputs, first) = before, context.feed.run_remote(before, context.runner)
            self._first_s, self.least_s = first.timings.median, 2 * (time.monotonic() - began)
        else:
            self._before, self._inputs = context.feed.for_local_run(before)
            began = time.monotonic()
            self._before.run(self._inputs)
            self.least_s = max(_LEAST_S, _FEWEST_CALLS * (3 if against else 2) * (time.monotonic() - began))
        self._codes, self._as_given = _codes(before), context.outputs_as_given(self._inputs)
        self._peer = open_peer(context, self._inputs) if against else None

    def measure(self, after: Executor, deadline: float) -> dict[str, Any]:
        """The same code is not timed twice: any difference would be noise."""
        context, peer, has_changed = self._context, self._peer, _codes(after) != self._codes
        if context.is_remote:
            outputs, timings, _ = context.feed.run_remote(after, context.runner)[1]
            rounds: Rounds = [[timings.median]]
            if has_changed:
                again_s = context.feed.run_remote(self._before, context.runner)[1].timings.median
                rounds = [[self._first_s, timings.median], [again_s, timings.median]]
        else:
            after = context.feed.for_local_run(after)[0]
            outputs, nets = after.run(self._inputs), [self._before, after] if has_changed else [after]
            ours = [partial(net.run, self._inputs) for net in nets]
            rounds = calls_in_turns([*ours, peer] if peer else ours, max(_LEAST_S, deadline - time.monotonic()))
        seconds = typical(rounds)
        theirs_s = seconds.pop() if peer and not context.is_remote else None
        against = None
        if peer and self._against:
            against = comparison(self._against, seconds[-1], theirs_s, relative_error(outputs, peer()))
        change = _change(ratios(rounds)) if has_changed else "none"
        times = {"before_s": seconds[0], "after_s": seconds[-1], "change": change, "against": against}
        return times | narrowing(context, outputs, self._as_given)


def _codes(net: Executor) -> list[bytes]:
    return [layer.code.code for bucket in net._image.buckets for part in bucket.parts for layer in part.layers]


def _change(speedups: Sequence[float]) -> str:
    """Whether the rounds' speed-ups exceed the noise. Two copies of one network already differ by a few percent."""
    logs = list(map(math.log, speedups))
    gain, error = statistics.median(logs), statistics.stdev(logs) / math.sqrt(len(logs))
    if abs(gain) <= max(_LEAST_CHANGE, _STANDARD_ERRORS * error):
        return "noise"
    return "faster" if gain > 0 else "slower"
