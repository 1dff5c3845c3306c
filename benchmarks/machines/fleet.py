"""Trials a second with one worker and with many, through the real search, builders and tracker."""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import autosched
from autosched import te

_WAIT_S = 1.0


@contextmanager
def _running(*command: str) -> Iterator[Any]:
    with subprocess.Popen([sys.executable, *command], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield json.loads(process.stdout.readline())
        finally:
            process.kill()


def _product(n: int) -> list[Any]:
    x, w, r = te.placeholder((n, n)), te.placeholder((n, n)), te.reduce_axis((0, n))
    attrs = {"layout_free_placeholders": [w]}
    return [x, w, te.compute((n, n), lambda i, j: te.sum(x[i, r] * w[r, j], axis=r), attrs=attrs)]


def trials_per_s(workers: int, seconds: float) -> float:
    with ExitStack() as stack:
        address = stack.enter_context(_running("-m", "autosched", "tracker", "--port", "0", "--json"))["address"]
        port = int(address.rpartition(":")[2])
        for _ in range(workers):
            source = f"from benchmarks.machines.waiting import serve; serve({port}, 'waiting', {_WAIT_S})"
            stack.enter_context(_running("-c", source))
        runner = autosched.RPCRunner("waiting", "127.0.0.1", port)
        options = autosched.TuningOptions(time_limit_s=seconds, runner=runner, verbose=0, seed=0)
        return autosched.SearchTask(_product, (512,)).tune(options).trials_per_s
