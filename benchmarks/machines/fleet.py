"""Trials a second with one worker and with many, through the real search, builders and tracker."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

import autosched
from autosched import te
from benchmarks.machines import servers

_WAIT_S = 1.0


def _product(n: int) -> list[Any]:
    x, w, r = te.placeholder((n, n)), te.placeholder((n, n)), te.reduce_axis((0, n))
    attrs = {"layout_free_placeholders": [w]}
    return [x, w, te.compute((n, n), lambda i, j: te.sum(x[i, r] * w[r, j], axis=r), attrs=attrs)]


def trials_per_s(workers: int, seconds: float) -> float:
    with ExitStack() as stack:
        port = stack.enter_context(servers.tracker())
        for _ in range(workers):
            stack.enter_context(servers.waiting_worker(port, "waiting", _WAIT_S))
        runner = autosched.RPCRunner("waiting", "127.0.0.1", port)
        options = autosched.TuningOptions(time_limit_s=seconds, runner=runner, verbose=0, seed=0)
        return autosched.SearchTask(_product, (512,)).tune(options).trials_per_s
