"""The genetic operators, on a matrix with one candidate in each row."""

import numpy as np

from autosched.backends.backend import backend_of
from autosched.schedule.sketch import Sketch
from autosched.schedule.steps import Attach, Parallel, Prefetch, Reorder, SplitBorders, Tile
from autosched.search.policy.population import Population
from autosched.target import Hardware

_ODDS = {Tile: 3.0, Attach: 2.0, Reorder: 0.6, Parallel: 0.3}
_NEW_REGISTER_TILE = 0.15


def mutate(sketch: Sketch, originals: np.ndarray, hardware: Hardware, rng: np.random.Generator) -> np.ndarray:
    """Change a step or two of some stages: tile sizes, unrolling, loop order, compute location, parallel depth."""
    rows, backend = originals.copy(), backend_of(hardware)
    names, count = list(sketch.analyses), len(rows)
    changed = rng.random((len(names), count)) < 0.4
    changed[rng.integers(len(names), size=count), np.arange(count)] = True  # at least one stage of each row
    picks = np.full((len(names), count, 2), -1)
    for n, name in enumerate(names):
        if holes := sketch.holes_of[name]:
            odds, starts = np.array([_ODDS.get(type(step), 1.0) for step, _ in holes]), [at.start for _, at in holes]
            picks[n] = np.where(changed[n, :, None], rng.choice(starts, (count, 2), p=odds / odds.sum()), -1)
    picks[rng.random((len(names), count)) < 0.5, 1] = -1
    picked = dict(zip(names, picks, strict=True))
    for step, columns in sketch.holes:
        chosen = (picked[step.stage] == columns.start).any(axis=1).nonzero()[0]
        if isinstance(step, Tile):
            analysis = sketch.analyses[step.stage]
            n = analysis.position(step.axis)
            extent, granule = analysis.axes[n].hint, sketch.granules(step.stage)[n]
            rows[chosen, columns] = _resized(rows[chosen, columns], extent, granule, rng)
        else:
            rows[chosen, columns] = backend.sample_step(sketch, step, len(chosen), hardware, rng)
    # Good register tiles lie far apart: 6 x 4 is no neighbour of 14 x 2.
    for stage_changed, (name, analysis) in zip(changed, sketch.analyses.items(), strict=True):
        chosen = (stage_changed & (rng.random(count) < _NEW_REGISTER_TILE)).nonzero()[0]
        registers = backend.sample_register_tiles(sketch, analysis, len(chosen), hardware, rng)
        for step, columns in sketch.holes_of[name]:
            if isinstance(step, Tile):
                rows[chosen, columns.stop - 1] = registers[:, analysis.position(step.axis)]
    return rows


def _resized(sizes: np.ndarray, extent: int, granule: int, rng: np.random.Generator) -> np.ndarray:
    """Move a factor into one level of a tiling from the level outside it, or back."""
    count, levels = sizes.shape
    every, level = np.arange(count), np.asarray(rng.integers(0, levels, count))
    old = sizes[every, level]
    step = np.where(level == levels - 1, granule, sizes[:, -1])
    pieces = np.maximum(-(-extent // old) + rng.choice([-1, 1], count), 1)
    options = [old * 2, old // 2, old + step, old - step, -(-extent // pieces), old * rng.lognormal(0, 0.8, count)]
    options += [np.where(level == levels - 1, old * 2, extent), step]
    new = np.maximum(np.stack(options)[rng.integers(0, len(options), count), every].astype(np.int64), 1)
    new = -(-new // step) * step
    # A level of one pass stays so, and no level outgrows those around it.
    tied = (sizes == old[:, None]) & (np.arange(levels) > level[:, None]) & (np.arange(levels) < levels - 1)
    outside = np.arange(levels) < level[:, None]
    resized = np.where(tied, new[:, None], np.where(outside, np.maximum(sizes, new[:, None]), sizes))
    resized[every, level] = new
    return resized


def restructure(sketch: Sketch, originals: np.ndarray, hardware: Hardware, rng: np.random.Generator) -> np.ndarray:
    """Keep the register tiles, and draw the loops around them anew.

    Another way to divide the work takes several changes at once, and at random it would lose by its register tiles.
    """
    rows = backend_of(hardware).sample(sketch, len(originals), hardware, rng)
    for step, columns in sketch.holes:
        if isinstance(step, Tile):
            rows[:, columns.stop - 1] = originals[:, columns.stop - 1]
        elif isinstance(step, SplitBorders | Prefetch):
            rows[:, columns] = originals[:, columns]
    return rows


def crossover(sketch: Sketch, mothers: np.ndarray, fathers: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Take each stage's steps from the mother or the father. With one stage, each step."""
    rows = mothers.copy()
    sides = {name: rng.random(len(rows)) < 0.5 for name in sketch.analyses}
    for step, columns in sketch.holes:
        side = sides[step.stage] if len(sides) > 1 else rng.random(len(rows)) < 0.5
        rows[side, columns] = fathers[side, columns]
    return rows


def graft(sketch: Sketch, population: Population, mothers: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Crossover for several stages, whose times add up: each is taken from a row in which it alone does well.

    It comes with the stages attached inside it, from a row that gives it the same region as the mother does.
    """
    rows, names = population.rows[mothers], list(reversed(sketch.analyses))
    free = np.ones((len(names), len(rows)), bool)
    for n, subtree in enumerate(sketch.subtrees):
        regions = population.regions[:, n]
        order = np.lexsort((population.parts[:, subtree].sum(axis=1), regions))
        first, end = (np.searchsorted(regions[order], regions[mothers], side) for side in ("left", "right"))
        fathers = order[np.minimum(first + rng.geometric(0.4, len(rows)) - 1, end - 1)]
        taken = free[n] & (rng.random(len(rows)) < (0.9 if len(subtree) == 1 else 0.3))
        free[subtree] &= ~taken
        for step, columns in (hole for member in subtree for hole in sketch.holes_of[names[member]]):
            if not (isinstance(step, Attach) and step.stage == names[n]):
                rows[taken, columns] = population.rows[fathers[taken], columns]
    return rows
