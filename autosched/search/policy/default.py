"""The schedule of a task that was never tuned: the winner of a short tournament of its sketches, under the prior."""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from autosched.backends.cpu import prior
from autosched.backends.cpu.estimate.cycles import is_zen
from autosched.backends.cpu.features import Setting, column
from autosched.backends.cpu.sampler import sample
from autosched.process.spread import spread
from autosched.schedule.schedule import Schedule
from autosched.schedule.sketch import Sketch
from autosched.search.policy.evolution import Evolution
from autosched.search.policy.population import Population
from autosched.search.policy.transfer import transferred
from autosched.search.space.derivation import derive
from autosched.target import Hardware
from autosched.target.cores import usable_cpus
from autosched.task import Task
from cost_model import Batch

SEED = 0
_POPULATION = 128
KEPT = 48
"""Candidates of a sketch that live on from one round to the next."""
_CLOSE = 1.3
"""A variant that is further behind after its likeliest sketch is not worth the others."""
_PRICE_OF_IDLE_REGISTERS = 0.3
_FEWEST_PASSES = 16
"""In a shorter loop, what matters is how soon a tile starts and ends."""
FEWEST_TO_SPREAD = 6
"""Fewer tournaments take no longer than starting children for them."""
_MOST_CHILDREN, _MOST_PLAYED = 8, 128

_played: dict[Hashable, dict[Sketch, Population]] = {}


def default_schedule(task: Task, hardware: Hardware, weight_bytes: int = 0) -> Schedule:
    sketch, winner = best_candidate(first_populations(task, Setting(hardware, weight_bytes)))
    return sketch.schedule(winner.rows[0])


def best_candidate(populations: dict[Sketch, Population]) -> tuple[Sketch, Population]:
    """The one most promising candidate."""
    sketch = min(populations, key=lambda sketch: populations[sketch].best)
    return sketch, populations[sketch].select(slice(1))


def first_populations(task: Task, setting: Setting) -> dict[Sketch, Population]:
    """The best candidates of the sketches that took part. The same task always gets the same ones."""
    found = _played.get(_key(task, setting)) or _keep(task, setting, _tournament(task, setting))
    return {sketch.for_task(task): population for sketch, population in found.items()}


def precompute_defaults(entries: Sequence[tuple[Task, Setting]], deadline: float = math.inf) -> Iterator[Task]:
    """Play tournaments on all cores, for `first_populations` to find. Gives each task as it is done."""
    new = [(task, setting) for task, setting in entries if _key(task, setting) not in _played][:_MOST_PLAYED]
    if len(new) < FEWEST_TO_SPREAD or (cpus := usable_cpus()) == 1:
        return
    calls = [(replace(task, inputs={}), setting) for task, setting in new]
    for number, found in spread("searcher", _tournament, calls, min(cpus, _MOST_CHILDREN), deadline):
        task, setting = new[number]
        _keep(task, setting, found)
        yield task


def _key(task: Task, setting: Setting) -> Hashable:
    return task, task.variant_names, setting, prior.predict


def _keep(task: Task, setting: Setting, found: dict[Sketch, Population]) -> dict[Sketch, Population]:
    _played[_key(task, setting)] = found
    for key in list(_played)[:-_MOST_PLAYED]:
        _played.pop(key, None)
    return found


def seeded(evolution: Evolution, sketch: Sketch, donor: Sketch, rows: np.ndarray) -> Population:
    """A first population, half of it from another sketch's best rows."""
    hardware, rng = evolution.setting.hardware, evolution.rng
    given = transferred(donor, np.resize(rows[:8], (_POPULATION // 2, donor.width)), sketch, hardware, rng)
    return evolution.rate(sketch, np.concatenate([given, sample(sketch, _POPULATION // 2, hardware, rng)]))


def _hedged(batch: Batch) -> np.ndarray:
    """The prior's opinion, with a price on a product's tile that fills under half of the registers.

    All that it knows of AMD's AVX-512 comes from Zen 4, which halves those vectors, so that such a tile loses nothing.
    On other processors it does, and no measurement corrects a default.
    """
    filled, reuse, passes = (column(batch.features, name) for name in ("accumulators", "reuse", "passes"))
    price = _PRICE_OF_IDLE_REGISTERS * np.maximum(0.5 - filled, 0) * reuse * (passes >= _FEWEST_PASSES)
    return prior.predict(replace(batch, baseline=batch.baseline * (1 + price)))


def _tournament(task: Task, setting: Setting) -> dict[Sketch, Population]:
    predict = _hedged if is_zen(setting.hardware) and setting.hardware.vector_bytes == 64 else prior.predict
    evolution, sketches = Evolution(setting, predict, np.random.default_rng(SEED)), derive(task, setting.hardware)
    likeliest = {sketch.variant: sketch for sketch in reversed(sketches)}
    populations = {
        sketch: evolution.evolve(sketch, evolution.sample(sketch, 2 * _POPULATION), _POPULATION, 3)
        for sketch in likeliest.values()
    }
    leaders = sorted(populations, key=lambda sketch: populations[sketch].best)[:2]
    for leader in leaders:
        if populations[leader].best <= _CLOSE * populations[leaders[0]].best:
            for sketch in sketches:
                if sketch.variant == leader.variant and sketch != leader:
                    populations[sketch] = seeded(evolution, sketch, leader, populations[leader].rows)
    alive = list(populations)
    while True:  # the more promising half evolves further, again and again
        alive = sorted(alive, key=lambda sketch: populations[sketch].best)[: -(-len(alive) // 2)]
        for sketch in alive:
            populations[sketch] = evolution.evolve(sketch, populations[sketch], _POPULATION, max(1, 4 // len(alive)))
        if len(alive) == 1:
            return {sketch: population.select(slice(KEPT)) for sketch, population in populations.items()}
