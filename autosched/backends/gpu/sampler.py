"""Random annotation for GPUs: the axes take turns at a budget of registers, and then at one of threads."""

from collections.abc import Callable

import numpy as np

from autosched.backends.gpu.memory import ties
from autosched.schedule.analysis import StageAnalysis
from autosched.schedule.binding import MMA_PAIRS, MMA_ROWS, MMA_WORDS, Matrix, matrix_axes, operands
from autosched.schedule.gpu_steps import DoubleBuffer, ReduceAcross, Share
from autosched.schedule.sketch import Sketch
from autosched.schedule.state import ceil_div
from autosched.schedule.steps import Attach, LoopStep, Tile
from autosched.target import Hardware

_SHORT_REDUCTION = 7


def sample(sketch: Sketch, count: int, hardware: Hardware, rng: np.random.Generator) -> np.ndarray:
    rows = np.empty((count, sketch.width), np.int64)
    assert hardware.gpu
    threads = np.minimum(rng.choice([32, 64, 128, 128, 256, 256, 512], count), hardware.gpu.threads)
    tiles: dict[str, np.ndarray] = {}
    for name, analysis in reversed(sketch.analyses.items()):
        holes, extent = sketch.holes_of[name], np.tile(analysis.extents, (count, 1))
        if root := next((step.parent for step, _ in holes if isinstance(step, Attach)), None):
            for dim, n in enumerate(ties(analysis.definition, name, root)):
                extent[:, dim] = extent[:, dim] if n is None else tiles[root][:, n]
        register = sample_register_tiles(sketch, analysis, count, hardware, rng)
        counts = _threads(sketch, analysis, ceil_div(extent, register), threads, rng)
        middle = counts * register
        tiles[name] = middle * _repeats(sketch, analysis, ceil_div(extent, middle), register, rng)
        for step, columns in holes:
            if isinstance(step, Tile):
                n = analysis.position(step.axis)
                sizes = [tiles[name], middle, register] if n < analysis.spatial else [tiles[name], register]
                rows[:, columns] = np.stack([each[:, n] for each in sizes], axis=1)
            elif isinstance(step, ReduceAcross):
                rows[:, columns] = counts[:, [analysis.position(step.axis)]]
            else:
                rows[:, columns] = sample_step(sketch, step, count, hardware, rng)
    return rows


def sample_step(sketch: Sketch, step: LoopStep, count: int, hardware: Hardware, rng: np.random.Generator) -> np.ndarray:
    """[row, number] for a step other than a tile."""
    match step:
        case ReduceAcross():
            return 1 << rng.integers(0, 9, (count, 1))
        case Share():
            return np.stack([rng.integers(0, 2, count), rng.choice([0, 0, 1, 1, 2], count)], axis=1)
        case DoubleBuffer():
            return (rng.random((count, 1)) < 0.7).astype(np.int64)
    return np.zeros((count, len(step.numbers)), np.int64)


def _matrix(sketch: Sketch, analysis: StageAnalysis) -> Matrix | None:
    shared = [step.operand for step, _ in sketch.holes_of[analysis.name] if isinstance(step, Share)]
    return matrix_axes(analysis, {operands(analysis)[number] for number in shared})


def _lead(sketch: Sketch, analysis: StageAnalysis) -> np.ndarray:
    """[axis]"""
    return np.array([axis.name == sketch.skeleton.plan(analysis.name).lead for axis in analysis.axes], bool)


def _in_turns(
    needed: np.ndarray, budget: np.ndarray, turns: np.ndarray, share: Callable[[], np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """[row, axis]: factors whose product is within the budget. Each is a power of two, or divides `needed` evenly.

    `turns` orders the axes, and is infinite for those that take no part. An axis takes that `share` of what is left, as
    an exponent.
    """
    sizes, every = np.ones_like(needed), np.arange(len(needed))
    for axes in turns.argsort(axis=1).T:
        total = needed[every, axes]
        most = np.maximum(budget ** share(), 1).astype(np.int64)
        power = 1 << np.minimum(np.log2(most), np.ceil(np.log2(total))).astype(np.int64)
        size = np.where(rng.random(len(total)) < 0.6, power, ceil_div(total, ceil_div(total, most)))
        sizes[every, axes] = np.where(np.isinf(turns[every, axes]), 1, size)
        budget = budget / sizes[every, axes]
    return sizes


def sample_register_tiles(
    sketch: Sketch, analysis: StageAnalysis, count: int, hardware: Hardware, rng: np.random.Generator
) -> np.ndarray:
    """[row, axis]. Four neighbours make a vector load, and others pay where they share an operand."""
    granule, spatial, lead = analysis.granules, analysis.spatial, _lead(sketch, analysis)
    reuses = [any(not access.uses[n] for access in analysis.reads if access.in_loop) for n in range(len(lead))]
    turns = rng.random((count, len(lead))) + np.where(lead | np.array(reuses, bool), 0, 1)
    turns[:, spatial:] = np.inf
    budget = 2.0 ** rng.integers(0, 7 if analysis.has_reuse else 4, count) / granule[:spatial].prod()
    needed = np.minimum(ceil_div(analysis.extents, granule), rng.choice([4, 4, 4, 8], (count, len(lead))))
    sizes = _in_turns(needed, budget, turns, lambda: np.ones(count), rng)
    for n, axis in enumerate(analysis.axes[spatial:], spatial):
        sizes[:, n] = rng.choice([1, axis.hint] if axis.hint <= _SHORT_REDUCTION else [1, 2, 4, 4, 8, 8], count)
    if matrix := _matrix(sketch, analysis):
        sizes[:], sizes[:, matrix.columns] = 1, 2
        sizes[:, matrix.words] = MMA_WORDS * rng.integers(1, 3, count)
    return sizes * granule


def _threads(
    sketch: Sketch, analysis: StageAnalysis, needed: np.ndarray, threads: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    count, least = len(needed), np.ones(len(analysis.axes), np.int64)
    turns = rng.random(needed.shape) - _lead(sketch, analysis)
    across = [step.axis for step, _ in sketch.holes_of[analysis.name] if isinstance(step, ReduceAcross)]
    turns[:, [n >= analysis.spatial and axis.name not in across for n, axis in enumerate(analysis.axes)]] = np.inf
    if matrix := _matrix(sketch, analysis):
        least[[matrix.rows, matrix.columns]] = MMA_ROWS, MMA_PAIRS

    def share() -> np.ndarray:
        return np.where(rng.random(count) < 0.4, 1, rng.uniform(0.3, 1, count))

    needed, budget = ceil_div(needed, least), threads / least.prod()
    counts = _in_turns(needed, budget, turns, share, rng)
    rest = _in_turns(np.maximum(needed // counts, 1), budget / counts.prod(axis=1), turns, lambda: np.ones(count), rng)
    counts *= rest * least
    counts[:, analysis.spatial :] = 1 << np.log2(counts[:, analysis.spatial :]).astype(np.int64)
    return counts


def _repeats(
    sketch: Sketch, analysis: StageAnalysis, needed: np.ndarray, register: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    count, spatial, matrix = len(needed), analysis.spatial, _matrix(sketch, analysis)
    points = 2.0 ** rng.integers(4 if matrix else 0, 8 if analysis.has_reuse else 4, count)
    budgets = points / register[:, :spatial].prod(axis=1), 2.0 ** rng.integers(3, 6, count)
    turns, is_spatial = rng.random(needed.shape), np.arange(needed.shape[1]) < spatial

    def share() -> np.ndarray:
        return rng.choice([0.5, 1], count)

    repeats = _in_turns(needed, budgets[0], np.where(is_spatial, turns, np.inf), share, rng)
    terms = budgets[1] / register[:, spatial:].prod(axis=1)
    repeats *= _in_turns(needed, terms, np.where(is_spatial, np.inf, turns), share, rng)
    # Every block along an axis that an attached stage lacks would compute that stage again.
    for name in (step.stage for step, _ in sketch.holes if isinstance(step, Attach) and step.parent == analysis.name):
        tied = ties(analysis.definition, name, analysis.name)
        lacking = is_spatial & np.array([n not in tied for n in range(len(is_spatial))], bool)
        repeats = np.where(lacking & (rng.random((count, 1)) < 0.5), needed, repeats)
    return repeats
