"""A candidate on this machine's GPU, and its task's buffers there."""

import weakref
from collections.abc import Sequence

from autosched.drivers import Device
from autosched.drivers.device import Block
from autosched.measure.check.fixture import Fixture
from autosched.measure.check.guarded import GUARD_BYTES, Guarded
from autosched.measure.loaded import Job, Loaded, LoadedHere
from autosched.measure.ring import Ring
from autosched.runtime.gpu.program import GpuProgram
from autosched.runtime.program import Invocation
from autosched.target.gpus import device_for

_copies: weakref.WeakKeyDictionary[Fixture | Ring, dict[tuple[Device, int], Block]] = weakref.WeakKeyDictionary()


def loaded_here(job: Job, fixture: Fixture, ring: Ring | None) -> Loaded:
    return LoadedOnGpu(job, fixture, ring) if job.setting.hardware.gpu else LoadedHere(job, fixture, ring)


class LoadedOnGpu(Loaded):
    """After a run, all buffers come back with their guards, for the same check as on a CPU."""

    def __init__(self, job: Job, fixture: Fixture, ring: Ring | None) -> None:
        self._device = device = device_for(job.setting.hardware)

        def kept(owner: Fixture | Ring, number: int, memory: Guarded | Ring) -> Block:
            if (device, number) not in (blocks := _copies.setdefault(owner, {})):
                blocks[device, number] = Block.of(device, memory.memory)
            return blocks[device, number]

        self._blocks = {n: kept(fixture, n, each) for n, each in fixture.buffers.items()}
        self._packed = [Block.of(device, fixture.packed(job.module, each)) for each in job.module.packings]
        self._workspace = Guarded(job.workspace_bytes(fixture))
        self._scratch = Block.of(device, self._workspace.memory)
        addresses = [block.address + GUARD_BYTES for block in self._blocks.values()]
        addresses += [*(block.address for block in self._packed), self._scratch.address + GUARD_BYTES]
        super().__init__(job, fixture, addresses, ring, kept(ring, 0, ring).address if ring else 0)

    def _link(self, calls: Sequence[Invocation]) -> GpuProgram:
        return GpuProgram(calls, self._device)

    def _poison(self) -> None:
        self._fixture.poison_outputs()
        self._workspace.poison()
        self._scratch.write(self._workspace.memory)
        for n in self._fixture.outputs:
            self._blocks[n].write(self._fixture.buffers[n].memory)

    def _verify(self) -> None:
        self._scratch.read(self._workspace.memory)
        for n, block in self._blocks.items():
            block.read(self._fixture.buffers[n].memory)
        self._fixture.check(self._job.variant, self._workspace)
