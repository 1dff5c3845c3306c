"""The search for one task: which candidates to measure next, given what has been measured."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from autosched.errors import ArgumentError
from autosched.records.record import MeasureInput, MeasureResult
from autosched.schedule.schedule import Schedule
from autosched.search import features
from autosched.search.default import first_populations
from autosched.search.derivation import derive
from autosched.search.evolution import Evolution, Population
from autosched.search.model import RandomModel, XGBModel
from autosched.search.selection import Pick, select
from autosched.search.sketch import Sketch, by_sketch

if TYPE_CHECKING:
    from autosched.search.task import SearchTask

_KEPT = 48
"""Candidates of a sketch that live on from one round to the next."""
_PARENTS = 8
_POPULATION, _GENERATIONS = 256, 3
_LEAST_TRIALS_OF_A_VARIANT = 6
_HOPE = 0.25
"""How much faster than predicted a sketch that was never tried is taken to be."""
_RANDOM_SHARE = 0.05


class SketchPolicy:
    """Derives the task's sketches, and evolves candidates for them under `program_cost_model`.

    Each of the `init_search_callbacks` has its `callback(policy)` called once.
    """

    def __init__(
        self,
        task: SearchTask,
        program_cost_model: XGBModel | RandomModel | None = None,
        *,
        seed: int | None = None,
        verbose: int = 1,
        init_search_callbacks: Sequence[Any] | None = None,
    ) -> None:
        if not hasattr(task, "compute_dag"):
            raise ArgumentError(f"A SketchPolicy needs a SearchTask, not {type(task).__name__}.")
        if not (program_cost_model is None or hasattr(program_cost_model, "predict")):
            raise ArgumentError("program_cost_model must be an XGBModel or a RandomModel.")
        self.task, self.verbose = task, verbose
        self.model = XGBModel(seed=seed) if program_cost_model is None else program_cost_model
        self._hardware = task.target.hardware
        self._rng = np.random.default_rng(None if seed is None else [seed % 2**63, *task.workload_key.encode()])
        self._evolution = Evolution(self._hardware, lambda batch: self.model.predict(batch, task.task.key), self._rng)
        self._populations: dict[Sketch, Population] = {}
        self._fastest: dict[Sketch, Population] = {}
        """With their measured times."""
        self._seen: dict[Sketch, np.ndarray] = {}
        self._started = False
        for each in init_search_callbacks or ():
            each.callback(self)

    def generate_sketches(self) -> list[Sketch]:
        return derive(self.task.task, self._hardware)

    def propose(self, count: int) -> list[Schedule]:
        """Up to `count` schedules that were never measured; none once there are no more. The default comes first."""
        picks: list[Pick] = []
        if not self._started:
            self._started = True
            first = first_populations(self.task.task, self._hardware)
            self._populations |= {replace(sketch, task=self.task.task): each for sketch, each in first.items()}
            if not self._seen:
                sketch = min(first, key=lambda sketch: first[sketch].best)
                picks = self._take([(replace(sketch, task=self.task.task), first[sketch].select(slice(1)))])
        if len(picks) < count:
            picks += self._search(count - len(picks))
        return [sketch.schedule(one.rows[0]) for sketch, one in picks]

    def observe(self, inputs: Sequence[MeasureInput], results: Sequence[MeasureResult]) -> None:
        """Learn from trials of this task, whether or not this policy proposed them."""
        seconds = np.array([res.seconds for res in results])
        for sketch, (numbers, rows) in by_sketch([inp.state for inp in inputs]).items():
            measured = replace(Population.of(sketch, rows, self._hardware), seconds=seconds[numbers])
            self.model.update(features.batch_of(measured.features), measured.seconds, self.task.task.key)
            self._note(sketch, measured)
            self._fastest[sketch] = self._fastest.get(sketch, measured).merged(measured).select(slice(_PARENTS))
            self._populations.setdefault(sketch, self._fastest[sketch])

    def _search(self, count: int) -> list[Pick]:
        self._populations = dict(zip(self._populations, self._evolution.rated(list(self._populations.values()))))
        hopes = {sketch: self._hope(sketch) for sketch in self._populations}
        for sketch in self._to_evolve(hopes, count):
            parents = self._populations[sketch]
            if (fastest := self._fastest.get(sketch)) is not None:
                parents = fastest.merged(parents)
            self._populations[sketch] = self._evolution.evolve(sketch, parents, _POPULATION, _GENERATIONS)
        fresh = {sketch: self._unseen(sketch, each) for sketch, each in self._populations.items()}
        self._populations = {
            sketch: (fresh[sketch] if len(fresh[sketch]) else each).select(slice(_KEPT))
            for sketch, each in self._populations.items()
        }
        chosen = count - self._rng.binomial(count, _RANDOM_SHARE)
        discounts = {sketch: self._discount(sketch) for sketch in fresh}
        picks = self._take(select(fresh, discounts, self._owed(), chosen, self._rng))
        for n in self._rng.permutation(len(fresh)):
            if len(picks) < count:
                picks += self._take(self._random(list(fresh)[n], count - len(picks)))
        return picks

    def _discount(self, sketch: Sketch) -> float:
        return 1 - _HOPE / (1 + len(self._seen.get(sketch, ())))

    def _hope(self, sketch: Sketch) -> float:
        measured = self._fastest[sketch].best if sketch in self._fastest else np.inf
        return min(self._populations[sketch].best * self._discount(sketch), measured)

    def _to_evolve(self, hopes: dict[Sketch, float], count: int) -> list[Sketch]:
        """The most promising sketch, and others by chance, as many as the round pays for."""
        noisy = {sketch: hope * self._rng.lognormal(0, 0.1) for sketch, hope in hopes.items()}
        noisy[min(hopes, key=hopes.__getitem__)] = 0
        return sorted(noisy, key=noisy.__getitem__)[: 2 + count // 16]

    def _owed(self) -> dict[str, int]:
        trials: Counter[str] = Counter()
        for sketch, prints in self._seen.items():
            trials[sketch.variant] += len(prints)
        return {name: _LEAST_TRIALS_OF_A_VARIANT - trials[name] for name in self.task.task.variant_names}

    def _random(self, sketch: Sketch, count: int) -> list[Pick]:
        """From the better half of a fresh sample: the worst are slow to build and to run, and teach little."""
        fresh = self._unseen(sketch, self._evolution.sample(sketch, 64 + count))
        numbers = self._rng.permutation(min(len(fresh), max(count, len(fresh) // 2)))[:count]
        return [(sketch, fresh.select(slice(n, n + 1))) for n in numbers]

    def _unseen(self, sketch: Sketch, population: Population) -> Population:
        return (
            population.select(~np.isin(population.prints, self._seen[sketch])) if sketch in self._seen else population
        )

    def _take(self, picks: list[Pick]) -> list[Pick]:
        for pick in picks:
            self._note(*pick)
        return picks

    def _note(self, sketch: Sketch, population: Population) -> None:
        self._seen[sketch] = np.union1d(self._seen.get(sketch, population.prints), population.prints)
