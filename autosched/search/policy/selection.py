"""Which of the evolved candidates to measure. The best by prediction are nearly equal, so the picks are spread out."""

from collections.abc import Mapping

import numpy as np

from autosched.schedule.sketch import Sketch
from autosched.search.policy.population import Population

Pick = tuple[Sketch, Population]
"""With a population of one."""

_CONSIDERED = 128
_NOISE = 0.01
_SIMILARITY_PENALTY = 0.06
"""How much slower a candidate is taken to be for each nearly equal one that has been picked."""
_NEAR = 4.0
"""The distance in logarithms of features, weighted by each statement's share of the time, at which similarity fades."""


def select(
    populations: Mapping[Sketch, Population],
    discounts: Mapping[Sketch, float],
    owed: Mapping[str, int],
    count: int,
    rng: np.random.Generator,
) -> list[Pick]:
    """A sketch's discount holds for its first pick. Up to half of the picks go to variants that are `owed` trials."""
    owed = dict(owed)
    scores = {
        sketch: each.seconds[:_CONSIDERED] * rng.lognormal(0, _NOISE, min(len(each), _CONSIDERED))
        for sketch, each in populations.items()
        if len(each)
    }
    bests = {sketch: each.min() * discounts[sketch] for sketch, each in scores.items()}
    picks: list[Pick] = []
    while len(picks) < count and bests:
        variant = max({sketch.variant for sketch in bests} & owed.keys(), key=lambda name: (owed[name], name))
        forced = len(picks) % 2 == 1 and owed[variant] > 0
        sketch = min((each for each in bests if not forced or each.variant == variant), key=bests.__getitem__)
        n = int(scores[sketch].argmin())
        picks.append((sketch, populations[sketch].select(slice(n, n + 1))))
        owed[sketch.variant] -= 1
        scores[sketch] *= 1 + _SIMILARITY_PENALTY * _similarity(populations[sketch], n)
        scores[sketch][n] = np.inf
        bests[sketch] = scores[sketch].min()
        if bests[sketch] == np.inf:
            del bests[sketch]
    return picks


def _similarity(population: Population, n: int) -> np.ndarray:
    seconds, logs = population.analytic[n], np.log(population.features[:_CONSIDERED] + 0.25)
    return np.exp(-(np.abs(logs - logs[n]).sum(axis=2) @ (seconds / seconds.sum())) / _NEAR)
