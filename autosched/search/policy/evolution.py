"""Evolutionary search within one sketch, guided by a cost model."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from autosched.backends.backend import Backend, backend_of
from autosched.process.deadline import check_deadline
from autosched.schedule.sketch import Sketch
from autosched.search.model.prior import batch_of
from autosched.search.policy.mutation import crossover, graft, mutate, restructure
from autosched.search.policy.population import Population
from autosched.search.space.constraints import Constraints, project_rows
from autosched.target import Setting
from cost_model import Batch

Predict = Callable[[Batch], np.ndarray]
"""Seconds for each program."""
_SAMPLED = 0.3
"""The share of a generation that is wholly or partly new. Those that are neither this nor crossed mutate."""


@dataclass(frozen=True)
class Evolution:
    setting: Setting
    predict: Predict
    rng: np.random.Generator
    crossed: float = 0.25
    """The share of a generation that comes from crossover."""
    constraints: Mapping[Sketch, Sequence[Constraints]] = field(default_factory=dict)

    @property
    def backend(self) -> Backend:
        return backend_of(self.setting.hardware)

    def rated(self, populations: Sequence[Population]) -> list[Population]:
        """With the model's current predictions, from one call of it."""
        check_deadline()
        statements = np.concatenate([each.features.reshape(-1, 1, each.features.shape[2]) for each in populations])
        ends = np.cumsum([each.parts.size for each in populations])
        parts = np.split(self.predict(batch_of(statements, self.backend)), ends[:-1])
        return [each.predicted(part) for each, part in zip(populations, parts)]

    def rate(self, sketch: Sketch, rows: np.ndarray) -> Population:
        if sketch in self.constraints:
            rows = project_rows(self.constraints[sketch], sketch, rows)
        return self.rated([Population.of(sketch, rows, self.setting)])[0].ranked()

    def sample(self, sketch: Sketch, count: int) -> Population:
        return self.rate(sketch, self.backend.sample(sketch, count, self.setting.hardware, self.rng))

    def evolve(self, sketch: Sketch, population: Population, size: int, generations: int) -> Population:
        rng, hardware = self.rng, self.setting.hardware
        crossed, sampled = int(size * self.crossed), int(size * _SAMPLED)
        for _ in range(generations):
            # By rank, as good candidates' predictions differ by a few percent only.
            odds = 1 / (np.arange(len(population)) + 4.0) ** 1.3
            mothers, fathers = rng.choice(len(odds), (2, size), p=odds / odds.sum())
            rows = population.rows[mothers]
            if len(sketch.analyses) > 1 and crossed:  # a graft is nearly always the better start for a mutation too
                rows[::2] = graft(sketch, population, mothers[::2], rng)
                rows[1:crossed:2] = graft(sketch, population, mothers[1:crossed:2], rng)
            else:
                rows[:crossed] = crossover(sketch, rows[:crossed], population.rows[fathers[:crossed]], rng)
            rows[crossed : size - sampled] = mutate(sketch, rows[crossed : size - sampled], hardware, rng)
            rows[size - sampled :] = restructure(sketch, rows[size - sampled :], hardware, rng)
            rows[size - sampled // 4 :] = self.backend.sample(sketch, sampled // 4, hardware, rng)
            population = population.merged(self.rate(sketch, rows)).select(slice(2 * size))
        return population
