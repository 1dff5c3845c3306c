"""Which of a stage's axes are worth running in vectors: by their strides, and in doubt by the estimated time."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from autosched.backends.cpu.estimate.registers import TileCost
from autosched.backends.cpu.vector_access import Pattern, pattern_of
from autosched.schedule.analysis import Access, StageAnalysis
from autosched.schedule.nest import lone_nest
from autosched.schedule.state import WHOLE, StageSchedule
from autosched.target import Hardware
from autosched.te import ir
from autosched.te.affine import linear

_LEAST_REUSE_TO_PACK = 8
_CLOSE = 1.2  # a second axis is tried if its cost is within this factor
_MOST_AXES = 2
_TILES, _MOST_POINTS = 96, 24  # register tiles that an axis is judged by, and their vectors


def lanes_for(analysis: StageAnalysis, hardware: Hardware, axis: ir.Axis | None = None) -> int:
    """A register's worth of the widest data, or fewer along a short axis."""
    types = {access.buffer.dtype for access in analysis.accesses if not (access.in_loop and analysis.dot)}
    types |= {analysis.reduction.dtype} if analysis.reduction else set()
    width = max((dtype.is_float, dtype.itemsize << dtype.is_half) for dtype in types)[1]
    lanes = hardware.vector_bytes // width
    return lanes if axis is None or axis.is_open else min(lanes, max(4, 1 << (axis.hint - 1).bit_length()))


def packable(analysis: StageAnalysis, access: Access) -> bool:
    """Whether a copy in another layout could pay for itself."""
    alone = sum(other.buffer.name == access.buffer.name for other in analysis.reads) == 1
    affine = all(linear(index).is_affine for load in access.loads for index in load.indices)
    variable = access.buffer.name not in analysis.definition.constant_names and bool(access.buffer.shape)
    return access.in_loop and alone and affine and variable and analysis.reuse(access) >= _LEAST_REUSE_TO_PACK


def vector_axes(analysis: StageAnalysis, hardware: Hardware, may_pack: bool = False) -> list[int]:
    """The best axis, and another if it comes close. Constants are free: they are packed to suit."""
    possible = (n for n, axis in enumerate(analysis.axes) if axis.extent != 1 and analysis.can_vectorize(n))
    costs = {n: _cost(analysis, n, hardware, may_pack) for n in possible}
    ranked = sorted(costs, key=lambda n: (costs[n], -n))
    return [n for n in ranked[:_MOST_AXES] if costs[n] <= _CLOSE * costs[ranked[0]]]


def with_fastest_axis(analysis: StageAnalysis, hardware: Hardware, ranked: list[int]) -> list[int]:
    """Strides say little where the best axis is short or not contiguous: the arithmetic may take the time."""
    if not ranked or analysis.sweep or analysis.dot:
        return ranked
    is_contiguous = all(access.strides[ranked[0]] in (0, 1) for access in analysis.accesses)
    if is_contiguous and analysis.axes[ranked[0]].hint >= lanes_for(analysis, hardware):
        return ranked
    possible = (n for n, axis in enumerate(analysis.axes) if axis.extent != 1 and analysis.can_vectorize(n))
    cycles = {n: _cycles(analysis, n, hardware) for n in possible}
    fastest = min(cycles, key=cycles.__getitem__)
    return list(dict.fromkeys([fastest, *ranked])) if _CLOSE * cycles[fastest] < cycles[ranked[0]] else ranked


@lru_cache(maxsize=1024)
def _cycles(analysis: StageAnalysis, n: int, hardware: Hardware) -> float:
    """With the best of some register tiles, and all operands in the first cache."""
    rng, lanes, count = np.random.default_rng(0), lanes_for(analysis, hardware, analysis.axes[n]), len(analysis.axes)
    sizes = np.rint(_MOST_POINTS ** (rng.dirichlet([0.5] * count, _TILES) * rng.uniform(0.5, 1, (_TILES, 1))))
    plan = StageSchedule(vector=analysis.axes[n].name, lanes=lanes)
    sizes = sizes.astype(np.int64) * plan.granules(analysis)
    tiles = {axis.name: (WHOLE, WHOLE, sizes[:, k]) for k, axis in enumerate(analysis.axes)}
    return float(TileCost(lone_nest(analysis, replace(plan, tiles=tiles), _TILES), hardware).cycles.min())


def _cost(analysis: StageAnalysis, n: int, hardware: Hardware, may_pack: bool) -> float:
    """Roughly, instructions for each term."""
    axis = analysis.axes[n]
    lanes = lanes_for(analysis, hardware, axis)
    terms = analysis.reduction.size if analysis.reduction else 1
    cost = 2.0
    for access in analysis.accesses:
        stride = access.strides[n]
        if stride in (0, 1):
            continue
        if may_pack and packable(analysis, access):
            cost += 0.2
            continue
        shuffled = pattern_of(stride) is Pattern.SHUFFLED and access is not analysis.write
        extra = 2 * lanes if stride is None else abs(stride) if shuffled else lanes
        cost += extra if access.in_loop else extra / terms + 0.5
    if n >= analysis.spatial:  # the lanes must be merged at the end, and a tile of them holds fewer outputs
        cost += 4 * lanes / terms + 0.6 * analysis.has_reuse
    if analysis.granules[n] > 1:
        cost += 4 * lanes
    return float(cost * -(-axis.hint // lanes) / axis.hint)
