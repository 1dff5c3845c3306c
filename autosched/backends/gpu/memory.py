"""Where a block keeps things: its operands and attached stages in shared memory, and the layout of its constants.

The estimate and the lowering both read these descriptions, the first for a population and the second for one row.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from functools import lru_cache

import numpy as np

from autosched.errors import ScheduleError
from autosched.schedule.analysis import Access, StageAnalysis
from autosched.schedule.binding import WARP, Binding, operands
from autosched.schedule.gpu_steps import binding_of
from autosched.schedule.nest import Nest
from autosched.schedule.state import ceil_div
from autosched.te import ir
from autosched.te.definition import Definition

VECTOR_BYTES, MOST_LANES, BANK_BYTES = 16, 8, 4
LEAST_ON_STACK = 32
"""Accumulators of a thread, from which the outer blocks of a long sum are not kept in registers."""
MOST_OPEN_TERMS = 1 << 18
"""Of one thread, for which an open sum has blocks."""


def widest(itemsize: int) -> int:
    """The elements of one vector load."""
    return min(VECTOR_BYTES // itemsize, MOST_LANES)


def whole_vectors(nbytes: np.ndarray) -> np.ndarray:
    return ceil_div(nbytes, VECTOR_BYTES) * VECTOR_BYTES


def block_threads(members: Sequence[Nest]) -> np.ndarray:
    """[row]: whole warps. Those that a stage has no use for repeat the work of others, and store nothing."""
    most = np.max([binding_of(each).threads for each in members], axis=0)
    return ceil_div(np.minimum(most, 1 << 30).astype(np.int64), WARP) * WARP


def packed_axes(load: ir.Load, binding: Binding) -> list[ir.Axis]:
    """The dimensions of a constant's copy. Neighbouring threads read neighbours, whatever the tile sizes are."""
    analysis = binding.analysis
    own = [axis for axis in analysis.axes if axis in load.free]
    inner = binding.matrix.words if binding.matrix else binding.lead
    last = [axis for axis in own if axis in analysis.stage.axes][-1:]
    if inner is not None and analysis.axes[inner] in own:
        last = [analysis.axes[inner]]
    unrolled = sorted(load.free - set(own), key=lambda axis: axis.name)
    return [*unrolled, *(axis for axis in own if axis not in last), *last]


def distances(access: Access, binding: Binding | None = None) -> np.ndarray:
    """[axis]: how many elements apart the reads of neighbouring points are, on average."""
    if access.packed and binding:
        axes = packed_axes(access.loads[0], binding)
        strides = {axis: math.prod(each.hint for each in axes[n + 1 :]) for n, axis in enumerate(axes)}
        return np.array([strides.get(axis, 0) for axis in binding.analysis.axes], float)
    average = np.zeros(len(access.strides)) if access.packed else access.buffer.hinted_strides @ access.slope
    return np.array([mean if exact is None else abs(exact) for exact, mean in zip(access.strides, average)], float)


class SharedOperand:
    """One round's part of an operand. Each thread copies `passes` vectors of it, which have `width` elements."""

    def __init__(self, binding: Binding, number: int, threads: np.ndarray) -> None:
        analysis = binding.analysis
        self.expr = operands(analysis)[number]
        self.accesses = [each for each in analysis.reads if each.in_loop and {*each.loads} & {*ir.loads(self.expr)}]
        apart = distances(max(self.accesses, key=lambda each: each.buffer.size), binding)
        own = [n for n, axis in enumerate(analysis.axes) if axis in self.expr.free]
        self.axes = sorted(own, key=lambda n: -apart[n] or -math.inf)
        """In the order of the copy, which is that of the memory it comes from."""
        self.itemsize, self.points = self.expr.dtype.itemsize, binding.tile[:, own].prod(axis=1)
        lanes = widest(min(self.itemsize, *(each.buffer.itemsize for each in self.accesses)))
        spare = 1 << np.log2(np.maximum(self.points // threads, 1)).astype(np.int64)
        self.width = np.gcd(
            binding.tile[:, self.axes[-1]], np.minimum(spare, lanes if apart[self.axes[-1]] == 1 else 1)
        )
        self.passes = ceil_div(self.points, self.width * threads)

        transposed, padding = binding.shared[number].T
        padding = np.array([0, widest(self.itemsize), max(BANK_BYTES // self.itemsize, 1)])[padding]
        others = [n for n in self.axes if (n < analysis.spatial) != (self.axes[-1] < analysis.spatial)]
        orders = self.axes, sorted(self.axes, key=lambda n: n in others[-1:])
        strides = np.where(transposed[:, None], *(_strides(binding.tile, each, padding) for each in orders[::-1]))
        self.strides = strides[:, :-1]
        """[row, axis], in shared memory."""
        self.size = whole_vectors(strides[:, -1] * self.itemsize) // self.itemsize
        self.nbytes = self.size * self.itemsize * (1 + binding.double)


def _strides(tile: np.ndarray, order: Sequence[int], padding: np.ndarray) -> np.ndarray:
    """[row, axis], and in a last column the size."""
    strides, step = np.zeros((len(tile), tile.shape[1] + 1), np.int64), np.ones(len(tile), np.int64)
    for n in reversed(order):
        strides[:, n], step = step, step * tile[:, n]
        padding, step = padding * (step == 1), step + padding * (step > 1)  # after the first axis that has a length
    strides[:, -1] = step
    return strides


def shared_operands(binding: Binding, threads: np.ndarray) -> list[SharedOperand]:
    return [SharedOperand(binding, number, threads) for number in binding.shared]


@lru_cache(maxsize=1024)
def ties(definition: Definition, name: str, root: str) -> tuple[int | None, ...]:
    """For each dimension of an attached stage: the axis of `root` whose tile a block needs of it, or None for all."""
    stage = definition.stages[definition.positions[name]]
    if name == root:
        return tuple(range(len(stage.axes)))
    found: list[set[int | None]] = [set() for _ in stage.axes]
    for reader in (definition.stages[definition.positions[each]] for each in definition.readers[name]):
        tied = dict(zip(reader.axes, ties(definition, reader.name, root), strict=True))
        for load in (each for each in ir.loads(reader.body) if each.buffer == name):
            for own, index, axis in zip(found, load.indices, stage.axes, strict=True):
                own.add(tied.get(index) if isinstance(index, ir.Axis) and index.extent == axis.extent else None)
    return tuple(own.pop() if len(own) == 1 else None for own in found)


def has_fixed_region(analysis: StageAnalysis, root: str) -> bool:
    tied = ties(analysis.definition, analysis.name, root)
    return not any(n is None and axis.is_open for n, axis in zip(tied, analysis.stage.axes))


def kernels_of(nests: Collection[Nest]) -> dict[Nest, list[Nest]]:
    """The stages that have a kernel, each with those that are attached to it."""
    for nest in nests:
        if nest.parent and (nest.parent.parent or not has_fixed_region(nest.analysis, nest.parent.analysis.name)):
            raise ScheduleError(f"The stage {nest.analysis.name!r} has no fixed region in a block of its parent.")
    return {root: [each for each in nests if each.parent is root] for root in nests if root.parent is None}


def region(nest: Nest) -> np.ndarray:
    """[row, dimension]: what a block computes of an attached stage."""
    assert nest.parent is not None
    analysis, tile = nest.analysis, binding_of(nest.parent).tile
    sizes = np.tile(analysis.extents[: analysis.spatial], (nest.rows, 1))
    for dim, n in enumerate(ties(analysis.definition, analysis.name, nest.parent.analysis.name)):
        if n is not None:
            sizes[:, dim] = tile[:, n]
    return sizes
