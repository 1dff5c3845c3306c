"""What runs on a Dask worker: its one runner, which measures in a child."""

from __future__ import annotations

import hashlib
import os
import pickle
import socket
import tempfile
import threading
import warnings
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from autosched.errors import AutoschedError
from autosched.measure.runner import LocalRunner
from autosched.measure.serial import SerialRunner
from autosched.measure.settings import Settings
from autosched.measure.trial import Candidate, Incumbent
from autosched.process.failures import StartFailed
from autosched.records.lock import locked
from autosched.records.machine import Machine
from autosched.records.record import MeasureResult
from autosched.runtime.network.image import Image, RunResult
from autosched.target import Hardware, TargetError
from autosched.version import __version__


class Card(NamedTuple):
    version: str
    hardware: Hardware
    host: str | None
    """Its name, if the worker's own processor is what measures."""


class Station:
    def __init__(self, runner: SerialRunner) -> None:
        self.runner = runner
        self.card = Card(__version__, runner.machine(), socket.gethostname() * (runner.place == "local") or None)
        self.lost = threading.Event()
        """Its runner cannot measure any more."""

    def measure(self, settings: Settings, candidate: Candidate, best: Incumbent | None) -> MeasureResult:
        self.runner.accept(candidate.input.hardware)
        self.runner.settings = settings
        [(_, result)] = self.runner.run([candidate], best)
        return result

    def run_remote(self, image: Image, bucket: int, inputs: Sequence[np.ndarray]) -> RunResult:
        return self.runner.run_remote(image, bucket, inputs)

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Other workers of this host may measure on the same machine."""
        name = f"autosched-{hashlib.sha256(self.runner.place.encode()).hexdigest()[:16]}.lock"
        path = os.path.join(tempfile.gettempdir(), name)
        try:
            descriptor = os.open(path, os.O_RDONLY)  # It may be another user's.
        except FileNotFoundError:
            descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o644)
        with open(descriptor, "rb") as file, locked(file):
            yield


stations: weakref.WeakKeyDictionary[Any, Station] = weakref.WeakKeyDictionary()
"""By worker. One that `autosched worker` did not start measures on its own machine."""
_making = threading.Lock()


def _station(worker: Any) -> Station:
    with _making:
        if worker not in stations:
            stations[worker] = Station(LocalRunner())
        return stations[worker]


def card(dask_worker: Any) -> Card:
    return _station(dask_worker).card


def perform(request: bytes) -> bytes:
    """Calls a station's method. Both ways travel as bytes, into which Dask does not look."""
    from distributed import get_worker

    station, (expected, method, arguments) = _station(get_worker()), pickle.loads(request)
    try:
        if Machine.of(station.card.hardware) != Machine.of(expected):
            raise TargetError(f"A worker with {station.card.hardware} has joined those with {expected}. Stop it.")
        with station.alone(), warnings.catch_warnings(action="ignore"):  # The tuner gives them itself.
            return pickle.dumps(getattr(station, method)(*arguments))
    except AutoschedError as error:
        if isinstance(error, StartFailed):
            station.lost.set()
        return pickle.dumps(error)
