"""A round of trials: build all the candidates, then time them one by one while nothing else runs.

A fleet is not disturbed by building, so its candidates are built while it measures.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Protocol, Self

from autosched.measure.builder import LocalBuilder
from autosched.measure.stopwatch import Stopwatch
from autosched.measure.trial import Candidate, Incumbent, RemoteRunner, Runner
from autosched.records.machine import Machine
from autosched.records.record import MeasureInput, MeasureResult

_Key = tuple[str, Machine]


class MeasureCallback(Protocol):
    def callback(self, policy: object, inputs: Sequence[MeasureInput], results: Sequence[MeasureResult]) -> None: ...


class Measurer:
    """A context manager: leaving it kills the children at once."""

    def __init__(self, builder: LocalBuilder, runner: Runner, callbacks: Sequence[MeasureCallback] | None = ()) -> None:
        self._builder, self._runner, self._callbacks = builder, runner, list(callbacks or ())
        self._best: dict[_Key, tuple[MeasureInput | Candidate, float]] = {}
        self.stopwatch = Stopwatch("build", "run", "record")

    def __enter__(self) -> Self:
        try:
            self._builder.start()
            self._runner.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._builder.close()
        self._runner.close()

    def remember(self, inputs: Sequence[MeasureInput], results: Sequence[MeasureResult]) -> None:
        """Take note of earlier trials, so that new candidates must beat the best of them side by side."""
        for inp, res in zip(inputs, results, strict=True):
            self._note(_key(inp), inp, res)

    def measure(
        self, policy: object, inputs: Sequence[MeasureInput], deadline: float = math.inf
    ) -> list[MeasureResult]:
        """The results of inputs of one task. At the `time.monotonic()` `deadline`, the last ones are left out.

        The callbacks get each result as soon as it is final, so that a kill loses none.
        """
        if not inputs:
            return []
        key = _key(inputs[0])
        assert all(_key(inp) == key for inp in inputs), "a round is of one task on one machine"
        self._runner.accept(inputs[0].hardware)
        first = self._builder.n_parallel if self._overlaps else len(inputs)
        with self.stopwatch.timing("build"):
            best, built = self._build(key, inputs[:first], deadline)
        results: dict[int, MeasureResult] = {}
        outcomes = self._run(built, inputs if len(built) == first else (), best, deadline)
        while True:
            with self.stopwatch.timing("run"):
                outcome = next(outcomes, None)
            if outcome is None:
                return [results[index] for index in sorted(results)]
            index, results[index] = outcome
            if isinstance(candidate := built[index], Candidate):
                self._note(key, candidate, results[index])
            with self.stopwatch.timing("record"):
                for each in self._callbacks:
                    each.callback(policy, [inputs[index]], [results[index]])

    @property
    def _overlaps(self) -> bool:
        return isinstance(self._runner, RemoteRunner) and self._runner.overlaps

    def _build(
        self, key: _Key, inputs: Sequence[MeasureInput], deadline: float
    ) -> tuple[Incumbent | None, list[Candidate | MeasureResult]]:
        best, seconds = self._best.get(key, (None, math.inf))
        if not isinstance(best, MeasureInput):
            return Incumbent(best, seconds) if best else None, self._builder.build(inputs, deadline)
        built = self._builder.build([best, *inputs], deadline)
        if built and isinstance(built[0], Candidate):
            self._best[key] = built[0], seconds
            return Incumbent(built[0], seconds), built[1:]
        if built:  # It no longer builds, so it is nothing to go by.
            del self._best[key]
        return None, built[1:]

    def _run(
        self,
        built: list[Candidate | MeasureResult],
        inputs: Sequence[MeasureInput],
        best: Incumbent | None,
        deadline: float,
    ) -> Iterator[tuple[int, MeasureResult]]:
        """The rest of `inputs` is added to `built` as the runner asks for it.

        A failed build is reported once all the candidates before it are, so that a deadline leaves no gap.
        """
        indices: list[int] = []

        def candidates() -> Iterator[Candidate]:
            for index in range(max(len(built), len(inputs))):
                if index == len(built):
                    with self.stopwatch.timing("build"):
                        built.extend(self._builder.build(inputs[index : index + self._builder.n_parallel], deadline))
                if index == len(built):
                    return
                if isinstance(each := built[index], Candidate):
                    indices.append(index)
                    yield each

        timed: set[int] = set()
        reported = 0

        def failures_due() -> Iterator[tuple[int, MeasureResult]]:
            nonlocal reported
            while reported < len(built):
                if isinstance(each := built[reported], MeasureResult):
                    yield reported, each
                elif reported not in timed:
                    return
                reported += 1

        timings = self._runner.run(candidates() if self._overlaps else list(candidates()), best, deadline)
        yield from failures_due()
        for position, result in timings:
            timed.add(indices[position])
            yield indices[position], result
            yield from failures_due()
        yield from failures_due()

    def _note(self, key: _Key, candidate: MeasureInput | Candidate, result: MeasureResult) -> None:
        if result.seconds < self._best.get(key, (None, math.inf))[1]:
            self._best[key] = candidate, result.seconds


def _key(inp: MeasureInput) -> _Key:
    return inp.task.key, Machine.of(inp.hardware)
