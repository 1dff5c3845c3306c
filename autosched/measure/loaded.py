"""A candidate that is ready to run on its task's buffers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from autosched.backends.cpu.estimate.crossing import passed_on
from autosched.measure.check.fixture import Fixture
from autosched.measure.check.guarded import Guarded
from autosched.measure.neighbours import neighbours
from autosched.measure.ring import Ring
from autosched.measure.timing import SamplingPlan
from autosched.runtime.module import Module
from autosched.runtime.program import Invocation, Program
from autosched.target import Setting
from autosched.te.dim import value
from autosched.te.dtype import BOOL

_MOST_COLD_RUNS = 128
"""Each needs an address table of its own."""
_LEAST_OWN_SHARE = 0.25
"""Of a time that includes the neighbours'. Less is noise in theirs."""


@dataclass(frozen=True, slots=True)
class Job:
    module: Module
    variant: str
    setting: Setting

    def workspace_bytes(self, fixture: Fixture) -> int:
        return value(self.module.workspace_bytes, fixture.sizes)


class Timed(Protocol):
    tables: list[np.ndarray]

    def timed(self, repeat: int = 1) -> float: ...


class Loaded(ABC):
    """With a `ring`, every timed run reads its constants, but for indices and bools, from the ring's next piece.

    If it has neighbours, they run between its runs, and their own time is taken off.
    """

    def __init__(self, job: Job, fixture: Fixture, addresses: list[int], ring: Ring | None, ring_start: int) -> None:
        self._job, self._fixture = job, fixture
        self._addresses = [*addresses, *(fixture.sizes[each.name] for each in job.module.executable.symbols)]
        self._ring, self._ring_start = ring, ring_start
        self._sliding = {
            slot: packing.nbytes
            for slot, packing in enumerate(job.module.packings, len(fixture.buffers))
            if ring
            and packing.dtype != BOOL
            and packing.nbytes <= ring.nbytes
            and fixture.indices.isdisjoint(packing.sources)
        }
        self._call = Invocation(job.module.executable, self._addresses)
        self._between = self._neighbours()
        self._between_alone = self._link(self._between) if self._between else None
        self._program = self._link([self._call])
        self._turns: Timed | None = None
        self._first_run = 0.0
        self.runs = 0
        """The number of runs in one sample, once that is known."""

    def check(self) -> float:
        """Run once on the real data, and give the seconds that it took. Raises `WrongAnswer`."""
        self._poison()
        self._first_run = self._program.timed()
        self._verify()
        return self._first_run

    def sample(self, plan: SamplingPlan, like: Loaded | None = None) -> float:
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
        seconds = self._with_neighbours(runs)
        if self._between_alone:
            seconds = max(seconds - self._between_alone.timed(runs), _LEAST_OWN_SHARE * seconds)
        return seconds / runs

    def _neighbours(self) -> list[Invocation]:
        return []

    def _with_neighbours(self, runs: int) -> float:
        turn = [self._call, *self._between]
        calls = turn * (runs if self._sliding else 1)
        if self._turns is None or len(self._turns.tables) != len(calls):
            self._turns = self._link(calls)
        for table in self._turns.tables[:: len(turn)]:
            for slot, nbytes in self._sliding.items():
                assert self._ring
                table[slot] = self._ring_start + self._ring.take(nbytes)
        return self._turns.timed(1 if self._sliding else runs)

    @abstractmethod
    def _link(self, calls: Sequence[Invocation]) -> Timed: ...

    @abstractmethod
    def _poison(self) -> None:
        """Fill the outputs and the workspace with what no run leaves there."""

    @abstractmethod
    def _verify(self) -> None: ...


Load = Callable[[Job, Fixture, Ring | None], Loaded]


class AtAllSizes:
    """A candidate at each of its task's sizes. Its time is that of the hints, at the rate of them all together."""

    def __init__(self, load: Load, job: Job, fixture: Fixture, ring: Ring | None) -> None:
        self._parts, self._share = [load(job, each, ring) for each in (fixture, *fixture.other_sizes)], fixture.share

    def check(self) -> float:
        return self._share * sum(each.check() for each in self._parts)

    def sample(self, plan: SamplingPlan, like: AtAllSizes | None = None) -> float:
        others = like._parts if like else [None] * len(self._parts)
        return self._share * sum(each.sample(plan, other) for each, other in zip(self._parts, others))


class LoadedHere(Loaded):
    def __init__(self, job: Job, fixture: Fixture, ring: Ring | None) -> None:
        self._packed = [fixture.packed(job.module, packing) for packing in job.module.packings]
        self._workspace = Guarded(job.workspace_bytes(fixture))
        addresses = [*fixture.addresses(), *(int(each.ctypes.data) for each in self._packed), self._workspace.address]
        super().__init__(job, fixture, addresses, ring, int(ring.memory.ctypes.data) if ring else 0)

    def _neighbours(self) -> list[Invocation]:
        fixture, setting = self._fixture, self._job.setting
        passed = passed_on(fixture.definition, setting)
        blocks = [(x.address, fixture.args[n].nbytes) for n, x in fixture.buffers.items() if fixture.args[n] in passed]
        return [neighbours(blocks, setting.hardware, self._call.code.dispatcher)] if blocks else []

    def _link(self, calls: Sequence[Invocation]) -> Program:
        return Program(calls, self._job.setting.hardware.num_cores)

    def _poison(self) -> None:
        self._fixture.poison_outputs()
        self._workspace.poison()

    def _verify(self) -> None:
        self._fixture.check(self._job.variant, self._workspace)
