"""One task's buffers in the runner's child, and the check of a candidate on them."""

from __future__ import annotations

import functools
import itertools
import weakref
from dataclasses import replace
from typing import Any

import numpy as np

from autosched.errors import AutoschedError, DefinitionError
from autosched.measure.check.guarded import Guarded, GuardedArray
from autosched.measure.check.reference import Reference, hard_cases, reference_for, rounding_noise
from autosched.measure.check.stability import is_stable
from autosched.measure.check.tolerance import Tolerance, largest
from autosched.runtime.module import Module
from autosched.runtime.packing import Packing
from autosched.task import DIRECT, Task
from autosched.te.dag import Buffer
from autosched.te.dim import Sizes, value
from autosched.te.sizes import check_at, listed
from autosched.typical import work

_PACKED_BYTES = 128 << 20


class WrongAnswer(AutoschedError):
    pass


class StrayWrite(WrongAnswer):
    """Nothing in the process can be trusted after this."""


class Fixture:
    """`task` is fixed: that is, at `sizes` if it was open. The constants and their packings may be those of `usual`."""

    def __init__(self, task: Task, sizes: Sizes, reference: Reference, usual: Fixture | None = None) -> None:
        self.definition, self._reference, self.sizes = task.definition, reference, sizes
        self._usual = usual and weakref.proxy(usual)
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
        self.hard_cases: list[Fixture] = []
        self.other_sizes: list[Fixture] = []
        """They are timed together with this one."""
        self.share = 1.0
        """Of the work of them all."""

    @staticmethod
    def of(task: Task) -> Fixture:
        """The hard cases of an open task have an odd size, so that they also check its tails."""
        first, *others = task.bindings
        fixed = task.at(first) if first else task
        main = base = Fixture(fixed, first, reference_for(fixed))
        usual = main if main.indices.isdisjoint(main._constants) else None  # Indices suit one size only.

        def at(sizes: Sizes) -> tuple[Task, Sizes, Reference, Fixture | None]:
            own = replace(task.at(sizes), inputs={**task.inputs, **(main._constants if usual else {})})
            return own, sizes, reference_for(own), usual

        main.other_sizes = [Fixture(*at(sizes)) for sizes in others]
        amounts = [max(value(work(task.definition), sizes), 1) for sizes in (first, *others)]
        main.share = amounts[0] / sum(amounts)
        if odd := _odd_sizes(task):
            fixed = (arguments := at(odd))[0]
            main.hard_cases.append(base := HardCase(*arguments, f"the sizes {listed(odd)}"))
        cases = hard_cases(fixed, base._reference)
        main.hard_cases += [HardCase(fixed, base.sizes, case, base, name) for name, case in cases.items()]
        return main

    @property
    def nbytes(self) -> int:
        arguments = sum(arg.nbytes * ((not self._usual) if arg.role == "constant" else 2) for arg in self.args)
        others = sum(case.nbytes for case in (*self.hard_cases, *self.other_sizes))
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
        if self._usual:
            return self._usual.packed(module, packing)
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
        return rounding_noise(self.definition, self._reference)


class HardCase(Fixture):
    """Other data for the same constants, whose packings it shares. It counts only if its answer is stable."""

    def __init__(self, task: Task, sizes: Sizes, reference: Reference, usual: Fixture | None, name: str) -> None:
        super().__init__(task, sizes, reference, usual)
        self._name = name

    def _confirmed_fault(self, position: int, variant: str) -> str | None:
        return f"on {self._name}, {self._fault(position, variant)}" if self._is_stable else None

    @functools.cached_property
    def _is_stable(self) -> bool:
        return is_stable(self.definition, self._reference)


def _odd_sizes(task: Task) -> Sizes | None:
    """Sizes that no tile divides, with less work than the hints have, if the definition has a meaning at them."""
    definition = task.definition
    if any(definition.args[n].is_open for n in task.inputs):
        return None
    sizes = {each.name: max(each.hint // 3 | 1, each.least) + (each.hint == 1) for each in definition.symbols}
    try:
        check_at(definition, sizes)
    except DefinitionError:
        return None
    outputs = (arg.resized(functools.partial(value, sizes=sizes)) for arg in definition.args if arg.role == "output")
    return None if definition.empty_at(sizes) or any(map(_overlaps_itself, outputs)) else sizes


def _overlaps_itself(buffer: Buffer) -> bool:
    """As a piece of a concatenation may, at sizes that its network refuses."""
    dims = sorted((stride, extent) for stride, extent in zip(buffer.hinted_strides, buffer.hinted_shape) if extent > 1)
    return any(outer < stride * extent for (stride, extent), (outer, _) in itertools.pairwise(dims))


def _bytes_in(cache: dict[Any, np.ndarray]) -> int:
    return sum(array.nbytes for array in cache.values())
