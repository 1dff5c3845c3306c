"""The search for one task: which candidates to measure next, given what has been measured."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from autosched.arguments import objects_with
from autosched.errors import ArgumentError
from autosched.measure.drift import Drift
from autosched.records.record import MeasureInput, MeasureResult
from autosched.schedule.schedule import Schedule
from autosched.schedule.sketch import Sketch, by_sketch
from autosched.search.model.cost_models import RandomModel, XGBModel, checked_seed
from autosched.search.model.prior import batch_of
from autosched.search.policy.default import KEPT, best_candidate, seeded
from autosched.search.policy.evolution import Evolution
from autosched.search.policy.history import History
from autosched.search.policy.population import Population
from autosched.search.policy.selection import Pick, select
from autosched.search.policy.task import TargetedTask
from autosched.search.space.custom import PreloadCustomSketchRule, constraints_of
from autosched.search.space.derivation import derive, derive_with
from autosched.spellings import also_takes

_PARENTS = 8
_POPULATION, _GENERATIONS = 160, 4
_LEAST_TRIALS_OF_A_VARIANT, _SHARED_BY_VARIANTS = 4, 0.5
_CONTENDING = 1.5
_EXPLORATION_BONUS = 0.15
"""How much faster than predicted a sketch that was never tried is taken to be."""
_RANDOM_SHARE = 0.05


class SketchPolicy:
    """Derives the task's sketches, and evolves candidates for them under `program_cost_model`.

    Each of the `init_search_callbacks` has its `callback(policy)` called once. Progress is shown by the run, so
    `verbose` has no effect.
    """

    @also_takes("params", "seed", "verbose", "init_search_callbacks")
    def __init__(
        self,
        task: TargetedTask,
        program_cost_model: XGBModel | RandomModel | None = None,
        *,
        seed: int | None = None,
        verbose: int = 1,
        init_search_callbacks: Sequence[Any] | None = None,
    ) -> None:
        if not isinstance(task, TargetedTask):
            raise ArgumentError(f"A SketchPolicy needs a SearchTask, not {type(task).__name__}.")
        if isinstance(program_cost_model, type) or not hasattr(program_cost_model or XGBModel, "predict"):
            raise ArgumentError("program_cost_model must be a model, such as XGBModel() or RandomModel().")
        seed = checked_seed(seed)
        self.task = task
        self.model = XGBModel(seed=seed) if program_cost_model is None else program_cost_model
        self.log_files: list[str] = []
        """Record files to resume from, once it is known which machine measures."""
        self._rng = np.random.default_rng(None if seed is None else [seed, *task.workload_key.encode()])
        self._rules: list[PreloadCustomSketchRule] = []
        self._reset()
        for each in objects_with("init_search_callbacks", init_search_callbacks, "callback"):
            each.callback(self)

    def add_rule(self, rule: PreloadCustomSketchRule) -> None:
        self._rules.append(rule)
        self._reset()

    def follow_target(self) -> None:
        """Start again if the task's machine has changed."""
        if self._setting.hardware != self.task.target.hardware:
            self._reset()

    def _reset(self) -> None:
        self.history = History()
        """The task's trials in all the runs that used this policy. A run adds each as soon as it is recorded."""
        self._default = self.task.default_search
        self._setting = self._default.setting
        self.__dict__.pop("_sketches", None)
        key = self.task.task.key
        self._evolution = Evolution(self._setting, lambda batch: self.model.predict(batch, key), self._rng)
        self._populations: dict[Sketch, Population] = {}
        self._fastest: dict[Sketch, Population] = {}
        """The fastest measured candidates, with their measured times."""
        self._measured: dict[Sketch, np.ndarray] = {}
        """The fingerprints of all measured candidates."""
        self._seen: dict[Sketch, np.ndarray] = {}
        """The same, and those of this round's picks."""
        self._proposed: dict[Schedule, np.ndarray] = {}
        self._drift = Drift()

    @also_takes("print_for_debug")
    def generate_sketches(self) -> list[Sketch]:
        return list(self._sketches)

    @cached_property
    def _sketches(self) -> list[Sketch]:
        if not self._rules:
            return derive(self.task.task, self._setting.hardware)
        constraints = derive_with(self.task.task, self._setting.hardware, partial(constraints_of, self._rules, self))
        self._evolution = replace(self._evolution, constraints=constraints)
        return list(constraints)

    def propose(self, count: int) -> list[Schedule]:
        """Up to `count` schedules that were never measured; none once there are no more. The default comes first."""
        picks: list[Pick] = []
        self._tell_model()
        self._seen = dict(self._measured)  # What the last round had no time for may be proposed again.
        if not self._populations or not self._measured:
            self._populations = self._first_populations()
        if not self._measured:
            picks = self._take([best_candidate(self._default.populations())])
        if len(picks) < count:
            picks += self._search(count - len(picks))
        self._proposed = {sketch.schedule(one.rows[0]): one.fingerprints for sketch, one in picks}
        return list(self._proposed)

    def observe(self, inputs: Sequence[MeasureInput], results: Sequence[MeasureResult]) -> None:
        """Learn from trials of this task, whether or not this policy proposed them."""
        self._tell_model()
        # With the drift left in, the model would credit a faster machine to the later schedules.
        seconds = np.array([self._drift.add(res) for res in results])
        for sketch, (numbers, rows) in by_sketch([inp.state for inp in inputs]).items():
            measured = replace(Population.of(sketch, rows, self._setting), seconds=seconds[numbers])
            batch = batch_of(measured.features, self._evolution.backend)
            self.model.update(batch, measured.seconds, self.task.task.key)
            fingerprints = [self._proposed.get(inputs[n].state, measured.fingerprints[:0]) for n in numbers]
            self._measured[sketch] = np.unique(
                np.concatenate([self._measured.get(sketch, fingerprints[0]), measured.fingerprints, *fingerprints])
            )
            measured = measured.select(np.isfinite(measured.seconds))
            if len(measured) and (not self._rules or sketch in self._sketches):
                self._fastest[sketch] = self._fastest.get(sketch, measured).merged(measured).select(slice(_PARENTS))

    def _tell_model(self) -> None:
        if isinstance(self.model, XGBModel):
            self.model.serve(self._evolution.backend)

    def _first_populations(self) -> dict[Sketch, Population]:
        if self._rules:
            return {sketch: self._evolution.sample(sketch, _POPULATION) for sketch in self._sketches}
        found = self._default.populations()
        known = {sketch.variant for sketch in found}
        others = {sketch.variant: sketch for sketch in reversed(self._sketches) if sketch.variant not in known}
        evolve, sample = self._evolution.evolve, self._evolution.sample
        return found | {
            each: evolve(each, sample(each, _POPULATION), _POPULATION, _GENERATIONS) for each in others.values()
        }

    def _search(self, count: int) -> list[Pick]:
        self._rate_again()
        for n, sketch in enumerate(self._to_evolve(count)):
            # Populations last between rounds, so a small round, or one with many stages, needs few generations.
            generations = min(max(count // (2 * len(sketch.analyses) * (n + 1)), 1), _GENERATIONS)
            start = self._initial_population(sketch)
            self._populations[sketch] = self._evolution.evolve(sketch, start, _POPULATION, generations)
        fresh = {sketch: self._unseen(sketch, each) for sketch, each in self._populations.items()}
        for sketch, each in fresh.items():
            self._populations[sketch] = (each if len(each) else self._populations[sketch]).select(slice(KEPT))
        chosen = count - self._rng.binomial(count, _RANDOM_SHARE)
        discounts = {sketch: self._discount(sketch) for sketch in fresh}
        picks = self._take(select(fresh, discounts, self._trials_owed(), chosen, self._rng))
        for n in self._rng.permutation(len(self._sketches)):
            if len(picks) < count:
                picks += self._take(self._random(self._sketches[n], count - len(picks)))
        return picks

    def _rate_again(self) -> None:
        """Rate the populations, and the fastest measured candidates among them, with the latest model."""
        for sketch, fastest in self._fastest.items():
            self._populations[sketch] = self._populations.get(sketch, fastest).merged(fastest)
        rated = self._evolution.rated(list(self._populations.values()))
        self._populations = {sketch: each.ranked() for sketch, each in zip(self._populations, rated)}

    def _initial_population(self, sketch: Sketch) -> Population:
        """What a sketch evolves from. That includes the numbers of the best sketch, and of its variant's best."""
        ranked = sorted(self._populations, key=lambda each: self._populations[each].best)
        leaders = [*ranked[:1], *[each for each in ranked if each.variant == sketch.variant][:1]]
        own = self._populations.get(sketch)
        if not (sources := {each: self._populations[each] for each in leaders if each != sketch}):
            return own or self._evolution.sample(sketch, _POPULATION)
        carried_over = seeded(self._evolution, sketch, sources)
        return own.merged(carried_over) if own else carried_over

    def _to_evolve(self, count: int) -> list[Sketch]:
        """The most promising sketch, and others by chance, as many as the round pays for. One is of the variant that is
        owed the most trials."""
        expected = {sketch: each.best for sketch, each in self._populations.items()}
        leader, of_variant, owed = (
            min(expected, key=expected.__getitem__),
            self._best_of_variants(),
            self._trials_owed(),
        )
        expected |= {each: 1.15 * of_variant[each.variant] for each in self._sketches if each not in expected}
        noisy = {each: expected[each] * self._discount(each) * self._rng.lognormal(0, 0.1) for each in expected}
        ranked = sorted(noisy, key=lambda sketch: (sketch != leader, noisy[sketch]))
        neglected = max(ranked, key=lambda sketch: max(owed[sketch.variant], 0))
        return list(dict.fromkeys([leader, neglected, *ranked]))[: 2 + count // 24]

    def _best_of_variants(self) -> dict[str, float]:
        worst_first = sorted(self._populations.items(), key=lambda each: -each[1].best)
        return {sketch.variant: population.best for sketch, population in worst_first}

    def _discount(self, sketch: Sketch) -> float:
        return 1 - _EXPLORATION_BONUS / (1 + len(self._seen.get(sketch, ())))

    def _trials_owed(self) -> dict[str, int]:
        """A variant's first schedules may be far from its best, so each that comes close keeps a share of trials."""
        trials, bests = Counter[str](), self._best_of_variants()
        for sketch, fingerprints in self._seen.items():
            trials[sketch.variant] += len(fingerprints)
        close = [name for name, best in bests.items() if best <= _CONTENDING * min(bests.values())]
        share = max(_LEAST_TRIALS_OF_A_VARIANT, int(_SHARED_BY_VARIANTS * trials.total() / len(close)))
        return {name: share * (name in close) - trials[name] for name in self.task.task.variant_names}

    def _random(self, sketch: Sketch, count: int) -> list[Pick]:
        """Pick from the best quarter of a fresh sample: the worst are slow to build and to run, and say little."""
        fresh = self._unseen(sketch, self._evolution.sample(sketch, 64 + count))
        numbers = self._rng.permutation(min(len(fresh), max(count, len(fresh) // 4)))[:count]
        return [(sketch, fresh.select(slice(n, n + 1))) for n in numbers]

    def _unseen(self, sketch: Sketch, population: Population) -> Population:
        """Those that are worth a trial."""
        is_new = ~np.isin(population.fingerprints, self._seen.get(sketch, population.fingerprints[:0]))
        return population.select(is_new & self._evolution.backend.fits(population.features))

    def _take(self, picks: list[Pick]) -> list[Pick]:
        for sketch, taken in picks:
            self._seen[sketch] = np.union1d(self._seen.get(sketch, taken.fingerprints), taken.fingerprints)
        return picks
