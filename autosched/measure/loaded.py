"""A candidate loaded into the runner's child, on its task's buffers."""

from __future__ import annotations

import time
from dataclasses import dataclass

from autosched.measure.fixture import Fixture
from autosched.measure.guarded import Guarded
from autosched.measure.ring import Ring
from autosched.measure.timing import Plan
from autosched.runtime.module import Module
from autosched.runtime.program import Call, Program

_MOST_COLD_RUNS = 128
"""Each needs an address table of its own."""


@dataclass(frozen=True, slots=True)
class Job:
    module: Module
    variant: str
    threads: int


class Loaded:
    """With a `ring`, every timed run reads its floating-point constants from the ring's next piece."""

    def __init__(self, job: Job, fixture: Fixture, ring: Ring | None) -> None:
        module = job.module
        self._job, self._fixture, self._ring = job, fixture, ring
        self._packed = [fixture.packed(module, packing) for packing in module.packings]
        self._workspace = Guarded(module.workspace_bytes)
        arguments = fixture.addresses()
        self._addresses = [*arguments, *(int(array.ctypes.data) for array in self._packed), self._workspace.address]
        self._sliding = {
            slot: array.nbytes
            for slot, (packing, array) in enumerate(zip(module.packings, self._packed, strict=True), len(arguments))
            if ring
            and array.dtype.kind == "f"
            and array.nbytes <= ring.nbytes
            and fixture.indices.isdisjoint(packing.sources)
        }
        self._program = self._cold = self._load(1)
        self._first_run = 0.0
        self.runs = 0
        """In one sample, once that is known."""

    def check(self) -> float:
        """Run once on the real data, and give the seconds that it took. Raises `WrongAnswer`."""
        self._fixture.poison_outputs()
        self._workspace.poison()
        self._first_run = _seconds(self._program, 1)
        self._fixture.check(self._job.variant, self._workspace)
        return self._first_run

    def sample(self, plan: Plan, like: Loaded | None = None) -> float:
        """The seconds of one run. A sample has as many runs as one of `like` if they are close, to share its bias."""
        seconds = self._run(self.runs) if self.runs else self._first_run
        while True:
            runs = plan.runs_per_sample(seconds)
            if self._sliding:
                runs = min(runs, max(_MOST_COLD_RUNS, plan.number or 1))
            if like is not None and runs / 2 <= like.runs <= runs * 2:
                runs = like.runs
            if self.runs * 1.5 >= runs:
                return seconds
            self.runs = runs
            seconds = self._run(runs)

    def _run(self, runs: int) -> float:
        if self._ring is None or not self._sliding:
            return _seconds(self._program, runs) / runs
        if len(self._cold.tables) != runs or self._cold is self._program:
            self._cold = self._load(runs)
        for table in self._cold.tables:
            for slot, nbytes in self._sliding.items():
                table[slot] = self._ring.take(nbytes)
        return _seconds(self._cold, 1) / runs

    def _load(self, calls: int) -> Program:
        return Program([Call(self._job.module.executable, self._addresses)] * calls, self._job.threads)


def _seconds(program: Program, repeat: int) -> float:
    began = time.perf_counter()
    program.run(repeat)
    return max(time.perf_counter() - began, 1e-9)
