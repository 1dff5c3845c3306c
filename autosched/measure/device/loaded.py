"""A candidate on a device, and its task's buffers there."""

from __future__ import annotations

from collections.abc import Sequence

from autosched.measure.check.fixture import Fixture
from autosched.measure.check.guarded import GUARD_BYTES, Guarded
from autosched.measure.device.process import DeviceBlock, Process, RemoteProgram
from autosched.measure.loaded import Job, Loaded
from autosched.measure.ring import Ring, harmless
from autosched.runtime.program import Invocation


class DeviceFixture:
    """A fixture's buffers in a process, each beside what it must hold after a run, guards included."""

    def __init__(self, process: Process, fixture: Fixture, ring: Ring | None) -> None:
        self.process, self.fixture = process, fixture
        self.expected = {n: process.block_of(fixture.expected_memory(n)) for n in fixture.buffers}
        self.blocks = {
            n: DeviceBlock(process, buffer.memory.nbytes) if n in fixture.outputs else process.block_of(buffer.memory)
            for n, buffer in fixture.buffers.items()
        }
        self.guard, self.ring = DeviceBlock(process, GUARD_BYTES), DeviceBlock(process, ring.nbytes if ring else 0)
        self.guard.fill(b"\xff")
        self.ring.fill(harmless(2).tobytes())


class DeviceLoaded(Loaded):
    def __init__(self, job: Job, remote: DeviceFixture, ring: Ring | None) -> None:
        module, fixture, process = job.module, remote.fixture, remote.process
        self._remote = remote
        self._packed = [process.block_of(fixture.packed(module, packing)) for packing in module.packings]
        self._workspace = DeviceBlock(process, job.workspace_bytes(fixture) + 2 * GUARD_BYTES)
        addresses = [block.address + GUARD_BYTES for block in remote.blocks.values()]
        addresses += [*(block.address for block in self._packed), self._workspace.address + GUARD_BYTES]
        super().__init__(job, fixture, addresses, ring, remote.ring.address)

    def _link(self, calls: Sequence[Invocation]) -> RemoteProgram:
        return RemoteProgram(self._remote.process, calls)

    def _poison(self) -> None:
        for n in self._fixture.outputs:
            self._remote.blocks[n].fill(self._fixture.buffers[n].pattern)
        self._workspace.fill(b"\xff")
        self._remote.process.exchange()

    def _verify(self) -> None:
        """Compares on the device. Only if that finds a difference are the buffers fetched, for the full check."""
        remote, fixture, start = self._remote, self._fixture, self._workspace.address
        guards = (start, start + self._workspace.nbytes - GUARD_BYTES)
        pairs = [(each, remote.guard.address, GUARD_BYTES, 0, 0.0) for each in guards]
        for n, block in remote.blocks.items():
            arg = fixture.args[n]
            inexact = n in fixture.outputs and arg.dtype.is_float and not arg.dtype.is_half
            tolerance = (arg.itemsize, fixture.allowed(n, self._job.variant)) if inexact else (0, 0.0)
            pairs.append((block.address, remote.expected[n].address, block.nbytes, *tolerance))
        if remote.process.all_same(pairs):
            return
        workspace = Guarded(self._job.workspace_bytes(fixture))
        workspace.memory[...] = self._workspace.fetch()
        for n, block in remote.blocks.items():
            fixture.buffers[n].memory[...] = block.fetch()
        fixture.check(self._job.variant, workspace)
