"""Checking and timing candidates on this machine."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from autosched.measure import bench, roofline
from autosched.measure.serial import SerialRunner
from autosched.measure.settings import WHICH_DEVICE, Settings
from autosched.measure.trial import warn_of_cores
from autosched.process.failures import Killed, WorkerError, repeated
from autosched.process.worker import Worker
from autosched.runtime.network.image import Image, RunResult
from autosched.runtime.network.remote import run_received
from autosched.spellings import also_takes
from autosched.target import Hardware, Target, TargetError, why_not_runnable
from autosched.target.cores import usable_cpus
from autosched.target.dots import needing_only
from autosched.target.gpus import gpus_here
from autosched.te.definition import Definition

_PEAK_INTERVAL_S = 0.4
_SMALLEST_PROBE, _LARGEST_PROBE = 16 << 10, 64 << 20


class LocalRunner(SerialRunner):
    """Runs candidates on this machine, each within `timeout` seconds. What is left at `None` adapts to the candidate.

    A sample is the mean of at least `number` runs that last at least `min_repeat_ms` together, and a result has
    `repeat` of them. `cooldown_interval` is a pause in seconds after each trial. `enable_cpu_cache_flush` says whether
    constants come from memory, not from the cache; by default they do as far as they would in the task's network.
    """

    place = "local"
    lent: str | Target = "llvm"
    """What a fleet's worker offers of this machine."""

    @also_takes("device", refused={"device": WHICH_DEVICE})
    def __init__(
        self,
        timeout: float = 10,
        number: int | None = None,
        repeat: int | None = None,
        min_repeat_ms: float | None = None,
        cooldown_interval: float = 0,
        enable_cpu_cache_flush: bool | None = None,
    ) -> None:
        settings = Settings(timeout, number, repeat, min_repeat_ms, cooldown_interval, enable_cpu_cache_flush)
        super().__init__(settings, Worker("runner", preload=[bench.__name__, "llvmlite.binding"]))
        self._peaks: dict[Hardware, tuple[float, float, float]] = {}
        self._bandwidths: dict[tuple[Hardware, int], float] = {}
        self._accepted: set[Hardware] = set()

    def machine(self) -> Hardware:
        self.accept(hardware := Target(self.lent).hardware)
        return hardware

    def accept(self, hardware: Hardware) -> None:
        if hardware in self._accepted:
            return
        if reason := why_not_runnable(needing_only(hardware)):
            runners = "an RPCRunner" if hardware.gpu else "a DeviceRunner or an RPCRunner"
            raise TargetError(f'cannot measure here: {reason}. Use {runners}, or tune for the target "llvm".')
        if hardware.gpu and hardware not in gpus_here(hardware.arch):
            raise TargetError(f"cannot measure here: this machine's GPU is not {hardware}. Leave out -arch.")
        warn_of_cores(hardware, usable_cpus(), "this process")
        self._accepted.add(hardware)

    def run_remote(self, image: Image, bucket: int, inputs: Sequence[np.ndarray]) -> RunResult:
        self.accept(image.hardware)
        return repeated(lambda: self._worker.call(run_received, image, bucket, inputs), Killed)

    def peak_flops(self, hardware: Hardware) -> float | None:
        """The highest rate seen. It is measured again at growing intervals, as the machine may have been disturbed."""
        if hardware.gpu:
            return None
        peak, due, interval = self._peaks.get(hardware, (0.0, 0.0, _PEAK_INTERVAL_S))
        if time.monotonic() >= due:
            with contextlib.suppress(WorkerError):
                one_core = replace(hardware, num_cores=1)
                core = self._worker.call(roofline.peak_flops, one_core, timeout=self.settings.timeout)
                peak = max(peak, core * hardware.num_cores)
            self._peaks[hardware] = peak, time.monotonic() + interval, 1.5 * interval
        return peak or None

    def streaming_s(self, hardware: Hardware, read_bytes: int, written_bytes: int) -> float | None:
        """Times a loop that reads and writes so many bytes."""
        parts = max(1, math.ceil((read_bytes + written_bytes) / _LARGEST_PROBE))
        request = hardware, max(1, read_bytes // parts), written_bytes // parts
        try:
            return parts * self._worker.call(roofline.streaming_seconds, *request, timeout=self.settings.timeout)
        except WorkerError:
            return None

    def roofline_s(self, hardware: Hardware, definition: Definition) -> float | None:
        """The longer of direct arithmetic at the peak and of moving the arguments, at a similar size's bandwidth."""
        if hardware.gpu:
            return None
        moved = max(1, sum(roofline.traffic(definition)))
        size = min(max(4 ** round(math.log(moved, 4)), _SMALLEST_PROBE), _LARGEST_PROBE)
        if (hardware, size) not in self._bandwidths:
            seconds = self.streaming_s(hardware, size * 3 // 4, size // 4)
            self._bandwidths[hardware, size] = size / seconds if seconds else 0
        peak, bandwidth = self.peak_flops(hardware), self._bandwidths[hardware, size]
        return max(roofline.arithmetic(definition, hardware) / peak, moved / bandwidth) if peak and bandwidth else None
