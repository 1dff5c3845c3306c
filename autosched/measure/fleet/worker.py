"""What runs on a Dask worker: its one runner, which measures in a child."""

from __future__ import annotations

import hashlib
import os
import pickle
import socket
import tempfile
import threading
import warnings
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


class WorkerInfo(NamedTuple):
    version: str
    hardware: Hardware
    host: str | None
    """The host's name, if the worker's own processor is what measures."""


class FleetWorker:
    def __init__(self, runner: SerialRunner) -> None:
        self.runner = runner
        self.info = WorkerInfo(__version__, runner.machine(), socket.gethostname() * (runner.place == "local") or None)
        self.lost = threading.Event()
        """Set when its runner cannot measure any more."""

    def measure(self, settings: Settings, candidate: Candidate, best: Incumbent | None) -> MeasureResult:
        self.runner.accept(candidate.input.hardware)
        self.runner.settings = settings
        [(_, result)] = self.runner.run([candidate], best)
        return result

    def run_remote(self, image: Image, bucket: int, inputs: Sequence[np.ndarray]) -> RunResult:
        return self.runner.run_remote(image, bucket, inputs)

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Locks the machine against other workers of this host that measure on it."""
        name = f"autosched-{hashlib.sha256(self.runner.place.encode()).hexdigest()[:16]}.lock"
        path = os.path.join(tempfile.gettempdir(), name)
        try:
            descriptor = os.open(path, os.O_RDONLY)  # It may be another user's.
        except FileNotFoundError:
            descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o644)
        with open(descriptor, "rb") as file, locked(file):
            yield


EXTENSION = "autosched"
"""The name under which a Dask worker's `extensions` hold its `FleetWorker`."""
_making = threading.Lock()


def _fleet_worker(dask_worker: Any) -> FleetWorker:
    """A Dask worker that `autosched worker` did not start measures on its own machine."""
    with _making:
        if EXTENSION not in dask_worker.extensions:
            # A new dictionary, since Dask's own thread may be iterating over the old one.
            dask_worker.extensions = dask_worker.extensions | {EXTENSION: FleetWorker(LocalRunner())}
        return dask_worker.extensions[EXTENSION]


def worker_info(dask_worker: Any) -> WorkerInfo:
    return _fleet_worker(dask_worker).info


def perform(request: bytes) -> bytes:
    """Calls a method of the `FleetWorker`. Request and answer are bytes, so that Dask does not look into them."""
    from distributed import get_worker

    worker, (expected, method, arguments) = _fleet_worker(get_worker()), pickle.loads(request)
    try:
        if Machine.of(worker.info.hardware) != Machine.of(expected):
            raise TargetError(f"A worker with {worker.info.hardware} has joined those with {expected}. Stop it.")
        with worker.exclusive(), warnings.catch_warnings(action="ignore"):  # The tuner gives them itself.
            return pickle.dumps(getattr(worker, method)(*arguments))
    except AutoschedError as error:
        if isinstance(error, StartFailed):
            worker.lost.set()
        return pickle.dumps(error)
