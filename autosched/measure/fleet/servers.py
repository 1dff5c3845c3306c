"""Running a tracker, or a worker. Both go on until they are interrupted."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any

from autosched.measure.fleet.tracker import FleetError, Tracker, Unreachable, check_alike
from autosched.measure.fleet.worker import EXTENSION, FleetWorker
from autosched.measure.serial import SerialRunner
from autosched.process.failures import StartFailed

# Dask always serves a few web pages, by default to everyone.
_NO_PAGES = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
_PAUSE_S = 2.0

Say = Callable[[str], None]


async def track(host: str, port: int, security: Any, listening: Say) -> None:
    tracker = Tracker(host, port, security)
    from distributed import Scheduler

    options = {"host": host, "port": port, "protocol": tracker.protocol, "security": tracker.security}
    try:
        scheduler = await Scheduler(**options, **_NO_PAGES)
    except (OSError, RuntimeError) as error:
        raise FleetError(f"Cannot listen on {host}:{port}: {error.__cause__ or error}.") from error
    async with scheduler:
        listening(scheduler.address)
        await scheduler.finished()


async def work(tracker: Tracker, key: str, runner: SerialRunner, joined: Say, say: Say) -> None:
    """Once it has joined, it waits out any loss of the tracker or the device, and joins again."""
    ever, said = False, ""
    with contextlib.closing(runner):
        while True:
            try:
                worker = await asyncio.to_thread(_checked_worker, tracker, key, runner)
                await _serve(tracker, key, worker, joined)
                ever = True
                say(f"The {'device' if worker.lost.is_set() else 'tracker'} is gone. Waiting for it.")
            except (Unreachable, StartFailed) as error:
                if not ever:
                    raise
                if said != (said := str(error)):
                    say(said)
            await asyncio.sleep(_PAUSE_S)


def _checked_worker(tracker: Tracker, key: str, runner: SerialRunner) -> FleetWorker:
    with contextlib.closing(tracker):
        tracker.keys()  # A wrong address shows before the wait for a device.
        worker = FleetWorker(runner)
        others = dict(zip(["a worker there"], tracker.infos(key)))
    check_alike(key, others | {"this one": worker.info})
    return worker


async def _serve(tracker: Tracker, key: str, worker: FleetWorker, joined: Say) -> None:
    from distributed import Worker

    options = {"nthreads": 1, "resources": {key: 1}, "memory_limit": 0, "death_timeout": 30}
    dask_worker = Worker(tracker.address, security=tracker.security, **options, **_NO_PAGES)
    dask_worker.extensions[EXTENSION] = worker
    try:
        await dask_worker
    except (OSError, RuntimeError) as error:
        raise Unreachable(f"Cannot join the tracker at {tracker.address}: {error.__cause__ or error}") from error
    try:
        joined(str(worker.info.hardware))
        finished = asyncio.ensure_future(dask_worker.finished())
        while not (finished.done() or worker.lost.is_set()):
            await asyncio.wait([finished], timeout=0.2)
    finally:
        await dask_worker.close(executor_wait=False)
