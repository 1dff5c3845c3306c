"""Candidates of one sketch, as matrices with a row for each."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from autosched.backends.backend import backend_of
from autosched.schedule.sketch import Sketch
from autosched.target import Setting

_MOST_INSTRUCTIONS = 2500  # for each statement. LLVM's time grows faster than the code
_PRICE_OF_AN_INSTRUCTION = 2e-5
"""As a share of the running time. Of programs that are as good, the smaller is built sooner."""
_PRICE_OF_NO_FIT = 1e9
_MOST_GAIN = 0.7
"""The logarithm of how much faster than the analytic estimate a model is believed. Evolution would otherwise seek out
the corners where its trees have seen nothing and promise most."""


@dataclass(frozen=True)
class Population:
    rows: np.ndarray
    features: np.ndarray
    """[row, statement, feature]"""
    fingerprints: np.ndarray
    """A hash of each one's features. Rows with the same one are the same program, or as good as."""
    regions: np.ndarray
    """[row, statement]: a hash of the extents of what it computes at a time."""
    analytic: np.ndarray
    """[row, statement]: seconds, by the back end's estimate."""
    price: np.ndarray
    """[row, 1]: a factor on the predicted time, for the size of the code."""
    parts: np.ndarray
    """[row, statement]: seconds, by a cost model."""
    seconds: np.ndarray

    @staticmethod
    def of(sketch: Sketch, rows: np.ndarray, setting: Setting) -> Population:
        """With features, but no predicted times yet."""
        backend, nests = backend_of(setting.hardware), sketch.nests(rows)
        matrix = backend.features(nests, setting)
        fingerprints = _hashes(matrix.reshape(len(rows), -1).view(np.uint32))
        regions = np.stack([_hashes(nest.extent.astype(np.uint64)) for nest in nests.values()], axis=1)
        analytic = backend.feature(matrix, "cycles") / backend.cycles_per_second
        size = backend.feature(matrix, "instructions").mean(axis=1, keepdims=True)
        price = (1 + _PRICE_OF_AN_INSTRUCTION * size) * np.maximum(size / _MOST_INSTRUCTIONS, 1) ** 2
        if not (fits := backend.fits(matrix)).all():
            price = price * np.where(fits, 1, _PRICE_OF_NO_FIT)[:, None]
        unrated = np.full(regions.shape, np.inf), np.full(len(rows), np.inf)
        return Population(sketch.canonical(nests), matrix, fingerprints, regions, analytic, price, *unrated)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def best(self) -> float:
        return float(self.seconds.min(initial=np.inf))

    def predicted(self, parts: np.ndarray) -> Population:
        gain = np.log(self.analytic / parts.reshape(self.parts.shape))
        believed = np.minimum(gain, _MOST_GAIN * np.tanh(np.maximum(gain, 0) / _MOST_GAIN))
        parts = self.analytic / np.exp(believed) * self.price
        return replace(self, parts=parts, seconds=parts.sum(axis=1))

    def select(self, which: np.ndarray | slice) -> Population:
        return Population(*(part[which].copy() for part in vars(self).values()))

    def merged(self, other: Population) -> Population:
        """The union, ranked. A program that is in both keeps its time from this one."""
        return Population(*map(np.concatenate, zip(vars(self).values(), vars(other).values()))).ranked()

    def ranked(self) -> Population:
        """Without duplicates, and the fastest first."""
        distinct = np.unique(self.fingerprints, return_index=True)[1]
        return self.select(distinct[np.argsort(self.seconds[distinct], kind="stable")])


_FACTORS = np.random.default_rng(0).integers(1, 1 << 62, 4099, np.uint64) * np.uint64(2) + np.uint64(1)


def _hashes(words: np.ndarray) -> np.ndarray:
    return words @ np.resize(_FACTORS, words.shape[1])
