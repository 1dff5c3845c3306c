"""Evolutionary search within one sketch, guided by a cost model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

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
    """Distinct candidates of one sketch, the most promising first."""

    rows: np.ndarray
    seconds: np.ndarray
    prints: np.ndarray
    """A hash of each one's features. Rows with the same one are the same program, or as good as."""

    @property
    def best(self) -> float:
        return float(self.seconds.min(initial=np.inf))

    def select(self, which: np.ndarray | slice) -> Population:
        return Population(self.rows[which], self.seconds[which], self.prints[which])

    def merged(self, other: Population) -> Population:
        parts = zip((self.rows, self.seconds, self.prints), (other.rows, other.seconds, other.prints), strict=True)
        return Population(*map(np.concatenate, parts)).ranked()

    def ranked(self) -> Population:
        distinct = np.unique(self.prints, return_index=True)[1]
        return self.select(distinct[np.argsort(self.seconds[distinct], kind="stable")])


def fingerprints(batch: Batch) -> np.ndarray:
    factors = np.random.default_rng(0).integers(1, 1 << 62, batch.width, np.uint64) * np.uint64(2) + np.uint64(1)
    mixed = (batch.features.view(np.uint32) * factors).sum(axis=1, dtype=np.uint64)
    prints = np.zeros(batch.programs, np.uint64)
    np.add.at(prints, batch.program, mixed ^ (mixed >> np.uint64(29)))
    return prints


@dataclass(frozen=True)
class Evolution:
    hardware: Hardware
    predict: Predict
    rng: np.random.Generator

    def rate(self, sketch: Sketch, rows: np.ndarray) -> Population:
        nests = sketch.nests(rows)
        batch, instructions = features.of_nests(nests, self.hardware)
        oversize = np.maximum(instructions / (_MOST_INSTRUCTIONS * len(nests)), 1)
        return Population(sketch.settled(nests), self.predict(batch) * oversize**2, fingerprints(batch)).ranked()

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
