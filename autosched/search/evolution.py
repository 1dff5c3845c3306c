"""Evolutionary search within one sketch, guided by a cost model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from autosched.search import features
from autosched.search.annotation import sample
from autosched.search.mutation import crossover, mutate
from autosched.search.sketch import Sketch
from autosched.target import Hardware
from cost_model import Batch

Predict = Callable[[Batch], np.ndarray]
"""Seconds for each program."""

_CROSSOVER = 0.2
_IMMIGRANTS = 0.1
_MOST_INSTRUCTIONS = 2500  # for each statement. LLVM's time grows faster than the code


def estimate(batch: Batch) -> np.ndarray:
    """The analytic estimate alone."""
    return batch.total(batch.baseline)


@dataclass(frozen=True)
class Population:
    """Candidates of one sketch."""

    rows: np.ndarray
    features: np.ndarray
    """[row, statement, feature]"""
    prints: np.ndarray
    """A hash of each one's features. Rows with the same one are the same program, or as good as."""
    seconds: np.ndarray

    @staticmethod
    def of(sketch: Sketch, rows: np.ndarray, hardware: Hardware) -> Population:
        """Not rated yet."""
        nests = sketch.nests(rows)
        matrix = features.of_nests(nests, hardware)
        return Population(sketch.settled(nests), matrix, _fingerprints(matrix), np.full(len(rows), np.inf))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def best(self) -> float:
        return float(self.seconds.min(initial=np.inf))

    def select(self, which: np.ndarray | slice) -> Population:
        return Population(*(part[which].copy() for part in vars(self).values()))

    def merged(self, other: Population) -> Population:
        """Where both have a program, this one's time counts."""
        return Population(*map(np.concatenate, zip(vars(self).values(), vars(other).values()))).ranked()

    def ranked(self) -> Population:
        """Distinct, and the most promising first."""
        distinct = np.unique(self.prints, return_index=True)[1]
        return self.select(distinct[np.argsort(self.seconds[distinct], kind="stable")])


def _oversize(population: Population) -> np.ndarray:
    return np.maximum(features.column(population.features, "instructions").mean(axis=1) / _MOST_INSTRUCTIONS, 1)


def _fingerprints(matrix: np.ndarray) -> np.ndarray:
    words = matrix.reshape(len(matrix), -1).view(np.uint32)
    factors = np.random.default_rng(0).integers(1, 1 << 62, words.shape[1], np.uint64) * np.uint64(2) + np.uint64(1)
    return words @ factors


@dataclass(frozen=True)
class Evolution:
    hardware: Hardware
    predict: Predict
    rng: np.random.Generator

    def rated(self, populations: Sequence[Population]) -> list[Population]:
        """With the model's present opinion, in one call of it."""
        seconds = self.predict(Batch.concatenate([features.batch_of(each.features) for each in populations]))
        parts = np.split(seconds, np.cumsum([len(each) for each in populations])[:-1])
        return [replace(each, seconds=part * _oversize(each) ** 2).ranked() for each, part in zip(populations, parts)]

    def rate(self, sketch: Sketch, rows: np.ndarray) -> Population:
        return self.rated([Population.of(sketch, rows, self.hardware)])[0]

    def sample(self, sketch: Sketch, count: int) -> Population:
        return self.rate(sketch, sample(sketch, count, self.hardware, self.rng))

    def evolve(self, sketch: Sketch, population: Population, size: int, generations: int) -> Population:
        rng = self.rng
        for _ in range(generations):
            # By rank, as good candidates' predictions differ by a few percent only.
            odds = 1 / (np.arange(len(population.rows)) + 4.0) ** 1.2
            parents = population.rows[rng.choice(len(odds), (2, size), p=odds / odds.sum())]
            mixed, new = int(size * _CROSSOVER), int(size * _IMMIGRANTS)
            children = [
                crossover(sketch, parents[0, :mixed], parents[1, :mixed], rng),
                mutate(sketch, parents[0, mixed + new :], self.hardware, rng),
                sample(sketch, new, self.hardware, rng),
            ]
            population = population.merged(self.rate(sketch, np.concatenate(children))).select(slice(size))
        return population

    def tournament(self, sketches: list[Sketch], size: int) -> dict[Sketch, Population]:
        """A first population for every sketch. The more promising half evolves further, again and again."""
        populations = {sketch: self.sample(sketch, size) for sketch in sketches}
        alive, generations = list(sketches), 1
        while True:
            alive = sorted(alive, key=lambda sketch: populations[sketch].best)[: -(-len(alive) // 2)]
            for sketch in alive:
                populations[sketch] = self.evolve(
                    sketch, populations[sketch], size, generations + 2 * (len(alive) == 1)
                )
            if len(alive) == 1:
                return populations
            generations = min(generations + 1, 3)
