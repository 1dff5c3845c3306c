"""Running a tracker, or a worker. Both go on until they are interrupted."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any

from autosched.measure.fleet.station import Station, stations
from autosched.measure.fleet.tracker import FleetError, Tracker, Unreachable, check_alike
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
                station = await asyncio.to_thread(_admitted, tracker, key, runner)
                await _serve(tracker, key, station, joined)
                ever = True
                say(f"The {'device' if station.lost.is_set() else 'tracker'} is gone. Waiting for it.")
            except (Unreachable, StartFailed) as error:
                if not ever:
                    raise
                if said != (said := str(error)):
                    say(said)
            await asyncio.sleep(_PAUSE_S)


def _admitted(tracker: Tracker, key: str, runner: SerialRunner) -> Station:
    with contextlib.closing(tracker):
        tracker.keys()  # A wrong address shows before the wait for a device.
        station = Station(runner)
        others = dict(zip(["a worker there"], tracker.cards(key)))
    check_alike(key, others | {"this one": station.card})
    return station


async def _serve(tracker: Tracker, key: str, station: Station, joined: Say) -> None:
    from distributed import Worker

    options = {"nthreads": 1, "resources": {key: 1}, "memory_limit": 0, "death_timeout": 30}
    worker = Worker(tracker.address, security=tracker.security, **options, **_NO_PAGES)
    stations[worker] = station
    try:
        await worker
    except (OSError, RuntimeError) as error:
        raise Unreachable(f"Cannot join the tracker at {tracker.address}: {error.__cause__ or error}") from error
    try:
        joined(str(station.card.hardware))
        finished = asyncio.ensure_future(worker.finished())
        while not (finished.done() or station.lost.is_set()):
            await asyncio.wait([finished], timeout=0.2)
    finally:
        await worker.close(executor_wait=False)
