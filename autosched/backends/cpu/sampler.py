"""Random annotation: fill a sketch's holes, many rows at once."""

import numpy as np

from autosched.schedule.analysis import StageAnalysis
from autosched.schedule.sketch import Sketch
from autosched.schedule.state import WHOLE
from autosched.schedule.steps import Attach, LoopStep, Parallel, Prefetch, Reorder, Tile
from autosched.target import Hardware

_SHORT_REDUCTION = 8


def sample(sketch: Sketch, count: int, hardware: Hardware, rng: np.random.Generator) -> np.ndarray:
    rows = np.empty((count, sketch.width), np.int64)
    stages = sketch.analyses.values()
    registers = {each.name: sample_register_tiles(sketch, each, count, hardware, rng) for each in stages}
    for step, columns in sketch.holes:
        analysis = sketch.analyses[step.stage]
        if isinstance(step, Tile):
            n = analysis.position(step.axis)
            rows[:, columns] = _tile_sizes(analysis, n, registers[analysis.name][:, n], rng)
        else:
            rows[:, columns] = sample_step(sketch, step, count, hardware, rng)
    return rows


def sample_step(sketch: Sketch, step: LoopStep, count: int, hardware: Hardware, rng: np.random.Generator) -> np.ndarray:
    """[row, number] for a step other than a tile."""
    analysis = sketch.analyses[step.stage]
    match step:
        case Reorder(ranks=ranks):  # the definition's own order walks memory forwards, and is often the best
            shuffled = rng.random((count, len(ranks))).argsort(axis=1)
            return np.where(rng.random((count, 1)) < 0.4, np.arange(len(ranks)), shuffled)
        case Attach(parent=name):
            parent = sketch.analyses[name]
            odds = np.array([4, 2, 2, 2] if parent.reduction else [4, 1, 0, 0.3])
            level = rng.choice(len(odds), count, p=odds / odds.sum())
            return np.stack([level, rng.integers(0, len(parent.axes) + 1, count)], axis=1)
        case Parallel():
            fewer = rng.random((count, 1)) < 0.15 * (hardware.num_cores > 1)
            return np.where(fewer, rng.integers(0, analysis.spatial + 1, (count, 1)), analysis.spatial)
        case Prefetch():
            return rng.integers(0, 8 if analysis.reduction else 3, (count, 1))
    return rng.integers(0, 2, (count, len(step.numbers)))


def sample_register_tiles(
    sketch: Sketch, analysis: StageAnalysis, count: int, hardware: Hardware, rng: np.random.Generator
) -> np.ndarray:
    """[row, axis]. The axes take turns at a budget of registers: the vector axis first, then those that bring reuse."""
    granule, vector = sketch.granules(analysis.name), sketch.skeleton.plan(analysis.name).vector
    most = -(-analysis.extents // granule)
    sizes = np.ones((count, len(analysis.axes)), np.int64)
    terms = analysis.reduction.size if analysis.reduction else 0
    budget = hardware.vector_registers * rng.uniform(0.35, 0.95, count) if terms else 2 ** rng.uniform(0, 4, count)
    unrolls = np.zeros(count, bool)
    if 0 < terms <= _SHORT_REDUCTION**2:  # unrolled whole, its results need not all be alive at once
        unrolls = rng.random(count) < (0.6 if terms < 2 * _SHORT_REDUCTION else 0.2)
        budget *= np.where(unrolls, rng.uniform(1, 3, count), 1)
    budget /= analysis.granules[: analysis.spatial].prod() * (1 + bool(analysis.block))
    shared = [any(not access.uses[n] for access in analysis.reads) for n in range(analysis.spatial)]
    turns = rng.random((count, analysis.spatial)) + np.where(shared, 0, 0.8)
    for n, axis in enumerate(analysis.axes):
        if axis.name == vector:
            widest = np.minimum(budget, 6.9 if analysis.has_reuse else 12)
            sizes[:, n] = np.clip(1 + rng.random(count) * widest, 1, most[n])
            budget /= sizes[:, n]
            turns[:, n : n + 1] = np.inf
        elif n >= analysis.spatial:
            short = [1, axis.hint] if axis.hint <= _SHORT_REDUCTION else [1, 1, 2, 4]
            sizes[:, n] = np.where(unrolls, axis.hint, rng.choice(short, count))
    every = np.arange(count)
    for axis_numbers in turns.argsort(axis=1).T:
        share = np.where(rng.random(count) < 0.7, budget, budget ** rng.random(count))
        size = np.clip(share, 1, most[axis_numbers]).astype(np.int64)
        size = np.where(np.isinf(turns[every, axis_numbers]), 1, size)
        sizes[every, axis_numbers] *= size
        budget /= size
    return sizes * granule


def _tile_sizes(analysis: StageAnalysis, n: int, register: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    count = len(register)

    def below(limit: np.ndarray, whole: float, least: float) -> np.ndarray:
        """Log-uniform from the register tile up to the limit, with extra weight on both ends."""
        draw = rng.random(count)
        size = register * np.maximum(limit / register, 1) ** np.where(draw > 1 - least, 0, rng.random(count))
        return np.where(draw < whole, WHOLE, size.astype(np.int64))

    extent = np.full(count, analysis.extents[n])
    if n >= analysis.spatial:
        return np.stack([np.maximum(below(extent, 0.7, 0), 32 * (extent > 32)), register], axis=1)
    outer = below(extent, 0.5, 0.1)
    middle = below(np.minimum(outer, extent), 0.7 if analysis.has_reuse else 0.95, 0.05)
    return np.stack([outer, middle, register], axis=1)
