"""The search with one part taken out. The product has no switches for that, so a run's own process is patched."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any
from unittest.mock import patch

from autosched import RandomModel, XGBModel
from autosched.backends.backend import CPU
from autosched.schedule.sketch import Sketch
from autosched.search.model import prior
from autosched.search.policy import default
from autosched.search.policy.evolution import Evolution
from autosched.search.policy.population import Population
from benchmarks.search.neighbour import neighbour
from cost_model.forest import Forest

Change = Callable[[int], AbstractContextManager[Any]]
"""Takes the run's seed."""


@contextmanager
def _without_prior(seed: int) -> Iterator[None]:
    prior.prior.cache_clear()
    try:
        with patch.object(Forest, "load", lambda *_, **__: Forest()):
            prior.prior(CPU)
        yield
    finally:
        prior.prior.cache_clear()


def _without_learning(seed: int) -> AbstractContextManager[Any]:
    return patch.object(XGBModel, "update", lambda *_: None)


def _random_first_ranks(seed: int) -> AbstractContextManager[Any]:
    """Under "sketch.random" alone, the prior would still choose the default schedule and the first populations."""
    model = RandomModel(seed=seed)
    return patch.object(prior, "predict", lambda _, batch: model.predict(batch))


@contextmanager
def _without_evolution(seed: int) -> Iterator[None]:
    def sample(self: Evolution, sketch: Sketch, population: Population, size: int, generations: int) -> Population:
        """As many candidates are rated as evolution would breed."""
        return population.merged(self.sample(sketch, size * generations)).select(slice(2 * size))

    with patch.object(Evolution, "evolve", sample):
        yield


def _without_crossover(seed: int) -> AbstractContextManager[Any]:
    evolve = Evolution.evolve
    return patch.object(
        Evolution, "evolve", lambda self, *args, **more: evolve(replace(self, crossed=0), *args, **more)
    )


@dataclass(frozen=True)
class Variant:
    changes: tuple[Change, ...] = ()
    policy: str = "sketch.xgb"
    strategy: str = "gradient"
    needs_several_tasks: bool = False
    as_shipped: bool = False
    """Whether children may find the first schedules. Patches reach no child, so no side of an ablation may."""

    def __add__(self, other: Variant) -> Variant:
        return Variant(
            tuple(dict.fromkeys(self.changes + other.changes)),
            other.policy if self.policy == Variant.policy else self.policy,
            other.strategy if self.strategy == Variant.strategy else self.strategy,
            self.needs_several_tasks or other.needs_several_tasks,
        )

    @contextmanager
    def applied(self, seed: int) -> Iterator[None]:
        with ExitStack() as stack:
            if not self.as_shipped:
                stack.enter_context(patch.object(default, "FEWEST_TO_SPREAD", math.inf))
            for change in self.changes:
                stack.enter_context(change(seed))
            yield


SHIPPED, FULL, NOISY = "shipped", "full", "noisy"
VARIANTS = {
    SHIPPED: Variant(as_shipped=True),
    FULL: Variant(),
    "no-prior": Variant((_without_prior,)),
    "no-learning": Variant((_without_learning,)),
    "random-model": Variant((_random_first_ranks,), "sketch.random"),
    "no-evolution": Variant((_without_evolution,)),
    "random-sampling": Variant((_random_first_ranks, _without_evolution), "sketch.random"),
    "no-crossover": Variant((_without_crossover,)),
    "round-robin": Variant(strategy="round-robin", needs_several_tasks=True),
    NOISY: Variant((neighbour,)),
}
ABLATIONS = [name for name in VARIANTS if name not in (SHIPPED, FULL, NOISY)]


def variant(name: str) -> Variant:
    """Names that are joined by "+" take out the parts of all."""
    return functools.reduce(operator.add, map(VARIANTS.__getitem__, name.split("+")))
