"""One task's buffers in the runner's child, and the check of a candidate on them."""

from __future__ import annotations

import functools
import weakref
from typing import Any

import numpy as np

from autosched.errors import AutoschedError
from autosched.measure.check.guarded import Guarded, GuardedArray
from autosched.measure.check.reference import Reference, hard_cases, reference_for, rounding_noise
from autosched.measure.check.stability import is_stable
from autosched.measure.check.tolerance import Tolerance, largest
from autosched.runtime.module import Module
from autosched.runtime.packing import Packing
from autosched.task import DIRECT, Task

_PACKED_BYTES = 128 << 20


class WrongAnswer(AutoschedError):
    pass


class StrayWrite(WrongAnswer):
    """Nothing in the process can be trusted after this."""


class Fixture:
    def __init__(self, task: Task, reference: Reference | None = None) -> None:
        self._definition, self._reference = task.definition, (reference := reference or reference_for(task))
        self.args = task.definition.args
        self.indices = set(task.definition.index_limits())
        self._tolerances = {variant: Tolerance.of(task.definition, variant=variant) for variant in (False, True)}
        self._expected = {position: (output, largest(output)) for position, output in reference.outputs.items()}
        self.outputs = self._expected.keys()
        self._constants = {n: array for n, array in reference.inputs.items() if self.args[n].role == "constant"}
        self.buffers = {n: GuardedArray(arg) for n, arg in enumerate(self.args) if arg.role != "constant"}
        self._checksums = {}
        for position in self.buffers.keys() - self._expected.keys():
            self.buffers[position].array[...] = reference.inputs[position]
            self._checksums[position] = self.buffers[position].checksum()
        self._packed: dict[object, np.ndarray] = {}
        self._stages: dict[str, dict[str, np.ndarray]] = {}
        others = {} if isinstance(self, HardCase) else hard_cases(task, reference)
        self.hard_cases = [HardCase(task, case, name, weakref.proxy(self)) for name, case in others.items()]

    @property
    def nbytes(self) -> int:
        arguments = sum(arg.nbytes * (1 if arg.role == "constant" else 2) for arg in self.args)
        others = sum(case.nbytes for case in self.hard_cases)
        return arguments + others + _bytes_in(self._packed) + sum(map(_bytes_in, self._stages.values()))

    def forget_packings(self) -> bool:
        """Frees the packed constants. False if there were none."""
        had, self._packed = bool(self._packed), {}
        return had

    def addresses(self) -> list[int]:
        """The addresses of the arguments that are not constant."""
        return [buffer.address for buffer in self.buffers.values()]

    def packed(self, module: Module, packing: Packing) -> np.ndarray:
        """Constants in a candidate's layout. Many candidates share one, so the latest are kept."""
        key = (packing.key, packing.sources)
        array = self._packed.pop(key, None)
        if array is None:
            while self._packed and _bytes_in(self._packed) + packing.nbytes > _PACKED_BYTES:
                del self._packed[next(iter(self._packed))]
            array = module.pack(packing, self._constants, self._stages)
        self._packed[key] = array
        return array

    def expected_memory(self, position: int) -> np.ndarray:
        """A buffer's bytes after a run without rounding errors, with its guards."""
        if position not in self.outputs:
            return self.buffers[position].memory
        right = GuardedArray(self.args[position])
        right.array[...] = self._expected[position][0]
        return right.memory

    def allowed(self, position: int, variant: str) -> float:
        expected, scale = self._expected[position]
        return self._tolerances[variant != DIRECT].allowed(expected.dtype, scale)

    def poison_outputs(self) -> None:
        for position in self._expected:
            self.buffers[position].poison()

    def check(self, variant: str, workspace: Guarded) -> None:
        if not workspace.is_intact():
            raise StrayWrite("the candidate wrote outside its workspace")
        for position, buffer in self.buffers.items():
            if not buffer.is_intact():
                raise StrayWrite(f"the candidate wrote outside {self.args[position].label}")
            if position in self._checksums and buffer.checksum() != self._checksums[position]:
                raise StrayWrite(f"the candidate changed its input {self.args[position].label}")
        for position in self._expected:
            if self._fault(position, variant) and (fault := self._confirmed_fault(position, variant)):
                raise WrongAnswer(f"wrong answer in {self.args[position].label}: {fault}")

    def _fault(self, position: int, variant: str, noise: np.ndarray | None = None) -> str | None:
        return self._tolerances[variant != DIRECT].fault(self.buffers[position].array, *self._expected[position], noise)

    def _confirmed_fault(self, position: int, variant: str) -> str | None:
        return self._fault(position, variant, self._noise[position])

    @functools.cached_property
    def _noise(self) -> dict[int, np.ndarray]:
        """Only a definition that amplifies rounding errors ever needs it, or a wrong program."""
        return rounding_noise(self._definition, self._reference)


class HardCase(Fixture):
    """Other data for the same constants, whose packings it shares. It counts only if its answer is stable."""

    def __init__(self, task: Task, reference: Reference, name: str, usual: Fixture) -> None:
        super().__init__(task, reference)
        self._name, self._usual = name, usual

    @property
    def nbytes(self) -> int:
        return 2 * sum(buffer.memory.nbytes for buffer in self.buffers.values())

    def packed(self, module: Module, packing: Packing) -> np.ndarray:
        return self._usual.packed(module, packing)

    def _confirmed_fault(self, position: int, variant: str) -> str | None:
        return f"on {self._name}, {self._fault(position, variant)}" if self._is_stable else None

    @functools.cached_property
    def _is_stable(self) -> bool:
        return is_stable(self._definition, self._reference)


def _bytes_in(cache: dict[Any, np.ndarray]) -> int:
    return sum(array.nbytes for array in cache.values())
