"""What training minimises. A program's time is the sum over its statements:

    predicted = Σ baseline(s) · exp(score(s))        error = log predicted − log measured
    loss = Σ weight · (error² − centring · its task's mean error²) / 2

Times add, so the sum is taken in seconds. Errors are relative, so the loss is taken in logarithms. An error that is
common to a whole task changes none of its rankings, so most of it is forgiven, and the trees are spent on the rest.
Beyond `outlier`, the rest of an error pulls no harder (Huber's loss): a disturbed timing can be off by any factor.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cost_model.batch import Batch, Floats
from cost_model.samples import Samples

LEAST_WEIGHT = 0.1
"""Without a floor the model would not learn that very slow programs are slow, and would propose them again."""
FAILURE_SLOWDOWN = 2.0
"""A failed program is learnt as this much slower than its task's slowest."""


@dataclass(frozen=True, slots=True, eq=False)
class Loss:
    batch: Batch
    labels: Floats
    """Each program's log seconds."""
    weights: Floats
    task: NDArray[np.intp]
    centring: float
    outlier: float

    @staticmethod
    def of(tasks: Sequence[Samples], centring: float = 0.0, focus: float = 1.0, outlier: float = math.inf) -> Loss:
        """A program's weight is its throughput relative to its task's best, to the power of `focus`."""
        batches, labels, weights = [], [np.empty(0)], [np.empty(0)]
        for task in tasks:
            succeeded = task.seconds[np.isfinite(task.seconds)]
            if len(succeeded):
                batches.append(task.batch)
                labels.append(np.log(np.minimum(task.seconds, FAILURE_SLOWDOWN * succeeded.max())))
                weights.append(np.maximum((succeeded.min() / task.seconds) ** focus, LEAST_WEIGHT))
        numbers = np.repeat(np.arange(len(batches)), np.array([batch.programs for batch in batches], int))
        batch = Batch.concatenate(batches)
        return Loss(batch, np.concatenate(labels), np.concatenate(weights), numbers, centring, outlier)

    def best_offset(self) -> float:
        """The one score for all statements that fits best."""
        return float(np.average(self.labels - np.log(self.batch.total(self.batch.baseline)), weights=self.weights))

    def derivatives(self, scores: Floats) -> tuple[Floats, Floats]:
        """The gradient and the curvature by each statement's score.

        A statement answers for its program's error by its share of the sum. The curvature takes that share once, not
        squared: all of a program's statements move in the same step, and together they must not overshoot.
        """
        seconds = self.batch.baseline * np.exp(scores)
        totals = self.batch.total(seconds)
        errors = np.log(totals) - self.labels
        weights = self.weights / np.maximum(np.abs(errors - self._common(errors, self.weights)) / self.outlier, 1)
        curvature = seconds * (weights / totals)[self.batch.program]
        return curvature * (errors - self.centring * self._common(errors, weights))[self.batch.program], curvature

    def _common(self, errors: Floats, weights: Floats) -> Floats:
        """For each program, its task's mean error."""
        return (np.bincount(self.task, weights * errors) / np.bincount(self.task, weights))[self.task]
