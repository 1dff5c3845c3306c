"""A real worker whose measuring is only a wait, so that a few cores can hold a fleet."""

from __future__ import annotations

import asyncio
import json
import logging
import os
import time
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from autosched.measure.fleet.servers import work
from autosched.measure.fleet.tracker import Tracker
from autosched.measure.trial import Candidate, Incumbent
from autosched.records.record import MeasureResult
from autosched.target import Hardware, Target


class WaitingRunner:
    def __init__(self, seconds: float, model: str) -> None:
        self._seconds, self._model, self.place = seconds, model, f"nowhere {os.getpid()}"

    def machine(self) -> Hardware:
        return replace(Target("llvm -mtriple=aarch64-linux-gnu -mcpu=cortex-a76").hardware, model=self._model)

    def accept(self, hardware: Hardware) -> None:
        pass

    def run(self, candidates: Iterable[Candidate], best: Incumbent | None) -> Iterator[tuple[int, MeasureResult]]:
        for index, candidate in enumerate(candidates):
            time.sleep(self._seconds)
            luck = zlib.crc32(candidate.input.state_json.encode()) / 2**32
            yield index, MeasureResult((1e-3 * (1 + luck),), all_cost=self._seconds)

    def close(self) -> None:
        pass


def serve(port: int, key: str, seconds: float, model: str = "made-up") -> None:
    def joined(machine: str) -> None:
        print(json.dumps({"machine": machine}), flush=True)

    runner: Any = WaitingRunner(seconds, model)
    tracker = Tracker("127.0.0.1", port)
    logging.getLogger("distributed").setLevel(logging.ERROR)
    asyncio.run(work(tracker, key, runner, joined, print))
