"""A network without its weights, in which the tuner times its finalists."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from autosched.compiler.link import bucket_of
from autosched.graph.plan import ExecutionPlan
from autosched.measure.network_timing import Course
from autosched.runtime.memory import aligned
from autosched.runtime.module import Module
from autosched.runtime.packing import Packing
from autosched.target import Hardware
from autosched.task import Task


class Outline:
    """See `search.settle.Outline`."""

    def __init__(self, plan: ExecutionPlan) -> None:
        stubs: dict[Hashable, np.ndarray] = {}

        def stub(array: np.ndarray) -> np.ndarray:
            """Empty, and one object wherever the weights are the same."""
            return stubs.setdefault((array.ctypes.data, array.shape, array.strides), np.empty(0))

        calls = (
            replace(call, args=tuple(stub(arg) if isinstance(arg, np.ndarray) else arg for arg in call.args))
            for call in plan.calls
        )
        self._plan = replace(plan, calls=tuple(calls))
        self.calls = tuple(call.task for call in plan.calls)

    def course(self, lineups: Sequence[Mapping[Task, Module]], hardware: Hardware) -> Course:
        every = [each for lineup in lineups for module in lineup.values() for each in module.packings]
        zero_bytes = max((aligned(each.nbytes) for each in every if not each.dtype.is_float), default=0)
        blocks = [_Offsets(zero_bytes) for _ in lineups]
        buckets = tuple(bucket_of(self._plan, lineup, block) for lineup, block in zip(lineups, blocks))
        return Course(hardware, buckets, max(block.size for block in blocks), zero_bytes)


class _Offsets:
    """Floats lie as they would in the real network. Other constants may be indices, and all lie in the zeros."""

    def __init__(self, zero_bytes: int) -> None:
        self.size = zero_bytes
        self._known: dict[Hashable, int] = {}

    def packed(self, module: Module, packing: Packing, constants: Mapping[int, np.ndarray]) -> int:
        if not packing.dtype.is_float:
            return 0
        return self._offset((packing.key, *(id(constants[n]) for n in packing.sources)), packing.nbytes)

    def plain(self, array: np.ndarray) -> int:
        return self._offset(id(array), array.nbytes)

    def _offset(self, key: Hashable, nbytes: int) -> int:
        if key not in self._known:
            self._known[key], self.size = self.size, self.size + aligned(nbytes)
        return self._known[key]
