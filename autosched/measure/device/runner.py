"""Checking and timing candidates on a device without Python."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext

import numpy as np

from autosched.errors import AutoschedError
from autosched.measure.device import session
from autosched.measure.device.address import Device, DeviceError
from autosched.measure.device.shell import Disconnected
from autosched.measure.serial import SerialRunner
from autosched.measure.settings import Settings
from autosched.measure.trial import Candidate, Incumbent, warn_of_cores
from autosched.process.failures import Crashed, Killed, repeated
from autosched.process.worker import Worker
from autosched.records.machine import Machine
from autosched.records.record import MeasureInput, MeasureResult
from autosched.runtime.module import Code
from autosched.runtime.native.linker import check_installed
from autosched.runtime.native.waiting import logging_progress
from autosched.runtime.network.image import Image, RunResult
from autosched.target import Hardware, TargetError
from autosched.target.dots import needing_only

PATIENCE_S = 120.0
"""How long to wait for a device that has answered before."""
_LONGEST_CALL_S = 1800.0
"""The device itself limits a run. This is for linking and sending, and for a connection that hangs."""


class DeviceRunner(SerialRunner):
    """Measures on a Linux or Android device: "ssh://user@host:port", "adb://serial" or "local".

    `remote_dir` is a folder there in which programs can run; by default one is looked for. `launcher` is put before
    every program, such as `["taskset", "f0"]`. The other arguments are `LocalRunner`'s.
    """

    width, overlaps = 1, False

    def __init__(
        self,
        address: str,
        *,
        remote_dir: str | None = None,
        launcher: Sequence[str] | None = None,
        timeout: float = 10,
        number: int | None = None,
        repeat: int | None = None,
        min_repeat_ms: float | None = None,
        cooldown_interval: float = 0,
        enable_cpu_cache_flush: bool | None = None,
    ) -> None:
        self._device = Device.of(address, remote_dir, launcher)
        settings = Settings(timeout, number, repeat, min_repeat_ms, cooldown_interval, enable_cpu_cache_flush)
        check_installed()
        super().__init__(settings, Worker("runner", preload=[session.__name__]))
        self.place = self._device.place
        self._machine: Hardware | None = None
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._codes: list[Code] = []

    def __str__(self) -> str:
        return self._device.address

    def machine(self) -> Hardware:
        repeated(lambda: self._connect(math.inf), Killed, Crashed)
        assert self._machine
        return self._machine

    def accept(self, hardware: Hardware) -> None:
        machine = self._machine or self.machine()
        if hardware.arch != machine.arch or "linux" not in hardware.triple:
            raise TargetError(f"The code is for {hardware.triple}, and {self} is {machine.triple}.")
        if missing := machine.lacks(needing_only(hardware)):
            raise TargetError(f"The code is for {hardware.cpu}, and {self} lacks {', '.join(missing)}.")
        warn_of_cores(hardware, machine.num_cores, str(self))

    def run(
        self, candidates: Iterable[Candidate], best: Incumbent | None, deadline: float = math.inf
    ) -> Iterator[tuple[int, MeasureResult]]:
        batch = list(candidates)
        self._codes = [each.module.executable for each in (*batch, *([best.candidate] if best else []))]
        return super().run(batch, best, deadline)

    def run_remote(self, image: Image, bucket: int, inputs: Sequence[np.ndarray]) -> RunResult:
        self.accept(image.hardware)
        return repeated(lambda: self._run_remote(image, bucket, inputs), Killed)

    def _run_remote(self, image: Image, bucket: int, inputs: Sequence[np.ndarray]) -> RunResult:
        self.machine()
        try:
            return self._worker.call(session.run_remote, image, bucket, inputs)
        except AutoschedError as error:
            self._recover(error)
            raise

    def close(self) -> None:
        super().close()
        if self._folder:
            self._folder.cleanup()
        self._folder = None

    def _connect(self, deadline: float) -> None:
        if "device" in self._worker.holds:
            return
        # The child may be killed in the middle of a link, so the linker's files are ours to remove.
        self._folder = self._folder or tempfile.TemporaryDirectory(prefix="autosched-", ignore_cleanup_errors=True)
        request = self._device, self._folder.name, PATIENCE_S if self._machine else 0
        try:
            with logging_progress(f"Connecting to {self}") if self._machine is None else nullcontext():
                machine = self._call(session.connect, *request, timeout=_LONGEST_CALL_S, deadline=deadline)
            if self._machine and Machine.of(machine) != Machine.of(self._machine):
                raise DeviceError(f"{self} was {self._machine}, and is now {machine}.")
        except DeviceError:
            self.close()
            raise
        self._machine = self._worker.holds["device"] = machine

    def _prepare(self, inp: MeasureInput, deadline: float) -> None:
        self._connect(deadline)
        self._call(session.expect, self._codes, self.settings.timeout, timeout=_LONGEST_CALL_S, deadline=deadline)
        super()._prepare(inp, deadline)

    def _call_timeout(self, seconds: float) -> float:
        return seconds + _LONGEST_CALL_S

    def _recover(self, error: AutoschedError) -> None:
        super()._recover(error)
        self._forget_task()
        if isinstance(error, Disconnected | DeviceError):
            self._worker.close()
