"""What the device runner's child does. Whatever a failure has taken away is set up again when it is next needed."""

from __future__ import annotations

import time
from collections.abc import Sequence

import numpy as np

from autosched.measure import bench
from autosched.measure.check.fixture import Fixture
from autosched.measure.device import network, programs
from autosched.measure.device.address import Device, DeviceError
from autosched.measure.device.agent import Agent
from autosched.measure.device.facts import hardware_of
from autosched.measure.device.loaded import DeviceFixture, DeviceLoaded
from autosched.measure.device.process import LinkedBatch, Process
from autosched.measure.device.shell import Disconnected, Unreached
from autosched.measure.loaded import Job
from autosched.measure.ring import Ring
from autosched.process.failures import repeated
from autosched.runtime.module import Code
from autosched.runtime.network.image import Image, RunResult
from autosched.target import Hardware

_PAUSE_S = 2.0


class _Session:
    agent: Agent
    batch: LinkedBatch | None = None
    process: Process | None = None
    fixtures: dict[Fixture, DeviceFixture]
    timeout = 0.0

    def load(self, job: Job, fixture: Fixture, ring: Ring | None) -> DeviceLoaded:
        assert self.batch
        if self.process is None:
            self.process, self.fixtures = (
                Process(self.agent, self.batch, job.setting.hardware.num_cores, self.timeout),
                {},
            )
        if fixture not in self.fixtures:
            self.fixtures[fixture] = DeviceFixture(self.process, fixture, ring)
        return DeviceLoaded(job, self.fixtures[fixture], ring)


_SESSION = _Session()
"""The one session of a runner's child. The parent calls the functions below there, and it lasts from call to call."""


def connect(device: Device, folder: str, patience_s: float) -> Hardware:
    programs.workspace, end = folder, time.monotonic() + patience_s
    while True:
        try:
            # A signal may end any program on the way: the shell, the linker, a probe or the agent.
            return repeated(lambda: _contact(device), Disconnected, DeviceError)
        except (Disconnected, Unreached) as error:
            if time.monotonic() + _PAUSE_S > end:
                check = " ".join(word for word in device.shell[:-1] if word not in ("-T", "-o") and "=" not in word)
                raise DeviceError(f"Cannot reach the device: {error}\nCheck that `{check}` works.") from None
        time.sleep(_PAUSE_S)


def _contact(device: Device) -> Hardware:
    _SESSION.agent = Agent(device)
    return hardware_of(_SESSION.agent)


def expect(codes: Sequence[Code], timeout: float) -> None:
    """Links the codes of the next trials, which then run in a fresh process."""
    if _SESSION.batch is None or not set(codes) <= set(_SESSION.batch.codes):
        _SESSION.batch = LinkedBatch(_SESSION.agent.arch, codes)
    _SESSION.process, _SESSION.timeout = None, timeout
    bench.load_with(_SESSION.load)


def run_remote(image: Image, bucket: int, inputs: Sequence[np.ndarray]) -> RunResult:
    return network.run_remote(_SESSION.agent, image, bucket, inputs)
