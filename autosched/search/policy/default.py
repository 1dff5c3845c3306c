"""The schedule of a task that was never tuned: the best that successive halving finds under the prior."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from autosched.backends.backend import backend_of
from autosched.process.spread import Spread
from autosched.schedule.schedule import Schedule
from autosched.schedule.sketch import Sketch
from autosched.search.model import prior
from autosched.search.policy.evolution import Evolution
from autosched.search.policy.population import Population
from autosched.search.policy.transfer import transferred
from autosched.search.space.derivation import derive
from autosched.target import Hardware, Setting
from autosched.target.cores import usable_cpus
from autosched.task import Task
from cost_model import Batch

SEED = 0
_POPULATION = 128
KEPT = 48
"""Candidates of a sketch that are kept from one round to the next."""
_CLOSE = 1.3
"""A variant that is further behind after its likeliest sketch is not worth the others."""
FEWEST_TO_SPREAD = 6
"""Fewer searches take no longer than starting children for them."""


@dataclass
class DefaultSearch:
    """The search for one task's default schedule. It runs when first asked, and keeps its result."""

    task: Task
    setting: Setting
    found: dict[Sketch, Population] = field(default_factory=dict)

    def populations(self) -> dict[Sketch, Population]:
        """The best candidates of the sketches that took part. The same task always gets the same ones."""
        self.found = self.found or successive_halving(self.task, self.setting)
        return {sketch.for_task(self.task): population for sketch, population in self.found.items()}

    def schedule(self) -> Schedule:
        sketch, best = best_candidate(self.populations())
        return sketch.schedule(best.rows[0])


def default_schedule(task: Task, hardware: Hardware, weight_bytes: int = 0) -> Schedule:
    return DefaultSearch(task, Setting(hardware, weight_bytes)).schedule()


def best_candidate(populations: dict[Sketch, Population]) -> tuple[Sketch, Population]:
    """The candidate with the least predicted time."""
    sketch = min(populations, key=lambda sketch: populations[sketch].best)
    return sketch, populations[sketch].select(slice(1))


def precompute_defaults(searches: Sequence[DefaultSearch], deadline: float = math.inf) -> Iterator[Task]:
    """Run the searches on all cores, if there are enough of them. Gives each task as it is done."""
    new = [each for each in searches if not each.found]
    if len(new) < FEWEST_TO_SPREAD or (cpus := usable_cpus()) == 1:
        return
    calls = [(replace(each.task, inputs={}), each.setting) for each in new]
    with Spread("searcher", [__name__], cpus) as children:
        for number, found in children.run(successive_halving, calls, deadline):
            new[number].found = found
            yield new[number].task


def seeded(evolution: Evolution, sketch: Sketch, sources: Mapping[Sketch, Population]) -> Population:
    """A first population, half of it from other sketches' best rows."""
    hardware, rng, half = evolution.setting.hardware, evolution.rng, _POPULATION // 2
    seeds = [
        transferred(source, np.resize(best.rows[:8], (half // len(sources), source.width)), sketch, hardware, rng)
        for source, best in sources.items()
    ]
    return evolution.rate(sketch, np.concatenate([*seeds, evolution.backend.sample(sketch, half, hardware, rng)]))


def default_evolution(setting: Setting) -> Evolution:
    """Under the prior alone, and always with the same random numbers."""
    backend = backend_of(setting.hardware)

    def predict(batch: Batch) -> np.ndarray:
        penalty = backend.default_penalty(batch.features, setting.hardware)
        return prior.predict(backend, replace(batch, baseline=batch.baseline * penalty))

    return Evolution(setting, predict, np.random.default_rng(SEED))


def successive_halving(task: Task, setting: Setting) -> dict[Sketch, Population]:
    """Evolve each variant's likeliest sketch, seed the leading variants' others from those, then keep halving."""
    evolution, sketches = default_evolution(setting), derive(task, setting.hardware)
    safe = task.safe_variants(setting.hardware)
    likeliest = {sketch.variant: sketch for sketch in reversed(sketches) if sketch.variant in safe}
    populations = {
        sketch: evolution.evolve(sketch, evolution.sample(sketch, 2 * _POPULATION), _POPULATION, 3)
        for sketch in likeliest.values()
    }
    first, *second = sorted(populations, key=lambda sketch: populations[sketch].best)[:2]
    leaders = {x: populations[x] for x in (first, *second) if populations[x].best <= _CLOSE * populations[first].best}
    for sketch in sketches:
        if likeliest.get(sketch.variant) in leaders and sketch not in leaders:
            populations[sketch] = seeded(evolution, sketch, leaders)
    alive = list(populations)
    while True:  # the more promising half evolves further, again and again
        alive = sorted(alive, key=lambda sketch: populations[sketch].best)[: -(-len(alive) // 2)]
        for sketch in alive:
            populations[sketch] = evolution.evolve(sketch, populations[sketch], _POPULATION, max(1, 4 // len(alive)))
        if len(alive) == 1:
            return {sketch: population.select(slice(KEPT)) for sketch, population in populations.items()}
