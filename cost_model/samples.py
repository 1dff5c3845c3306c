"""Measured programs, and what a model should learn from them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cost_model.batch import Batch, Floats


@dataclass(frozen=True, slots=True, eq=False)
class Samples:
    """Programs of one task on one machine, so that their times can be compared."""

    batch: Batch
    seconds: Floats
    """For each program; infinite where it failed."""

    @staticmethod
    def of(batch: Batch, seconds: ArrayLike) -> Samples:
        times = np.asarray(seconds, np.float64)
        if times.shape != (batch.programs,) or not np.all(times > 0):
            raise ValueError(f"each of the {batch.programs} programs needs a positive time, or infinity")
        has_statements = batch.total(batch.baseline) > 0
        return Samples(batch.select(has_statements), times[has_statements])

    def __len__(self) -> int:
        return self.batch.programs

    def __add__(self, other: Samples) -> Samples:
        return Samples(Batch.concatenate([self.batch, other.batch]), np.concatenate([self.seconds, other.seconds]))

    def select(self, keep: NDArray[np.bool_]) -> Samples:
        return Samples(self.batch.select(keep), self.seconds[keep])

    def thinned(self, count: int) -> Samples:
        """At most `count` programs: the fastest, and as many again spread evenly over the slower ones."""
        if len(self) <= count:
            return self
        order, fastest = np.argsort(self.seconds, kind="stable"), count // 2
        keep = np.zeros(len(self), bool)
        keep[order[:fastest]] = True
        keep[order[np.linspace(fastest, len(self) - 1, count - fastest).round().astype(int)]] = True
        return self.select(keep)
