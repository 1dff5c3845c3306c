"""How well predictions rank the programs of one task. All take seconds, infinite for a program that failed."""

import math

import numpy as np
from numpy.typing import ArrayLike

from cost_model.batch import Floats


def pairwise_accuracy(predicted: ArrayLike, measured: ArrayLike, margin: float = 0.0) -> float:
    """Among pairs whose times differ by over `margin`, the share that is put in the right order. A tie counts half."""
    guesses, times = _pair(predicted, measured)
    right, pairs = 0.0, 0
    for guess, time in zip(guesses, times, strict=True):
        of_slower = guesses[times > time * (1 + margin)]
        right += np.count_nonzero(of_slower > guess) + np.count_nonzero(of_slower == guess) / 2
        pairs += len(of_slower)
    return float(right / pairs) if pairs else math.nan


def recall_at(k: int, predicted: ArrayLike, measured: ArrayLike) -> float:
    """The share of the `k` fastest programs that are among the `k` predicted to be."""
    guesses, times = _pair(predicted, measured)
    if k < 1:
        raise ValueError("k must be positive")
    picked = times[np.argsort(guesses, kind="stable")[:k]]
    return float(np.mean((picked <= np.sort(times)[len(picked) - 1]) & np.isfinite(picked)))


def regret(predicted: ArrayLike, measured: ArrayLike, k: int = 1) -> float:
    """How much slower the best of the first `k` picks is than the best of all: 0.25 for a quarter."""
    guesses, times = _pair(predicted, measured)
    return float(times[np.argsort(guesses, kind="stable")[:k]].min()) / float(times.min()) - 1


def _pair(predicted: ArrayLike, measured: ArrayLike) -> tuple[Floats, Floats]:
    guesses, times = np.asarray(predicted, np.float64), np.asarray(measured, np.float64)
    if guesses.shape != times.shape or guesses.ndim != 1 or not len(guesses):
        raise ValueError("there must be at least one program, and a prediction and a measurement for each")
    return guesses, times
