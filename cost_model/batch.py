"""The statements of several programs, as matrices."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]


@dataclass(frozen=True, slots=True, eq=False)
class Batch:
    """One row for each statement. A program's rows need not be adjacent."""

    features: NDArray[np.floating]
    """[statements, features]"""
    program: NDArray[np.integer]
    """[statements]: the program, from 0 to `programs - 1`, that each belongs to."""
    baseline: NDArray[np.floating]
    """[statements]: a positive first estimate of each one's seconds, which a model corrects."""
    programs: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "features", np.ascontiguousarray(self.features, np.float32))
        object.__setattr__(self, "program", np.asarray(self.program, np.intp))
        object.__setattr__(self, "baseline", np.asarray(self.baseline, np.float64))
        if self.features.ndim != 2 or not self.program.shape == self.baseline.shape == self.features.shape[:1]:
            raise ValueError("a batch needs a row of features, a program and a baseline for each statement")
        if np.any((self.program < 0) | (self.program >= self.programs)):
            raise ValueError(f"a statement's program is not one of the batch's {self.programs}")
        if not np.all((self.baseline > 0) & np.isfinite(self.baseline)):
            raise ValueError("baselines must be positive and finite")

    def total(self, by_statement: ArrayLike) -> Floats:
        """Add up one value for each statement into one for each program."""
        return np.bincount(self.program, np.asarray(by_statement, np.float64), self.programs).astype(np.float64)

    def select(self, keep: NDArray[np.bool_]) -> Batch:
        """The programs for which `keep` is true, numbered anew in the same order."""
        rows = keep[self.program]
        numbers = np.cumsum(keep) - 1
        return Batch(self.features[rows], numbers[self.program[rows]], self.baseline[rows], int(keep.sum()))

    @staticmethod
    def concatenate(batches: Sequence[Batch]) -> Batch:
        """The programs of all `batches`, in order."""
        starts = np.cumsum([0, *(batch.programs for batch in batches)])
        # A batch without statements need not know how wide the others are.
        features = [batch.features for batch in batches if len(batch.features)]
        if not features:
            return Batch(np.empty((0, 0)), np.empty(0, np.intp), np.empty(0), int(starts[-1]))
        return Batch(
            np.concatenate(features),
            np.concatenate([batch.program + start for batch, start in zip(batches, starts, strict=False)]),
            np.concatenate([batch.baseline for batch in batches]),
            int(starts[-1]),
        )
