"""The schedule of a task that was never tuned."""

from functools import lru_cache

import numpy as np

from autosched.schedule.schedule import Schedule
from autosched.search.derivation import derive
from autosched.search.evolution import Evolution, Population, estimate
from autosched.search.sketch import Sketch
from autosched.target import Hardware
from autosched.task import Task

_POPULATION = 128


def first_populations(task: Task, hardware: Hardware) -> dict[Sketch, Population]:
    """Every sketch's best candidates by the analytic estimate. The same task always gets the same ones."""
    return dict(_first_populations(task, task.variant_names, hardware))


@lru_cache(maxsize=64)
def _first_populations(task: Task, variants: tuple[str, ...], hardware: Hardware) -> dict[Sketch, Population]:
    return Evolution(hardware, estimate, np.random.default_rng(0)).tournament(derive(task, hardware), _POPULATION)


def default_schedule(task: Task, hardware: Hardware) -> Schedule:
    sketch, population = min(first_populations(task, hardware).items(), key=lambda item: item[1].best)
    return Schedule(task, sketch.variant, sketch.schedule(population.rows[0]).steps)
