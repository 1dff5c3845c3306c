"""What the cost model sees of each statement, and the analytic estimate that it corrects.

Features are relative to the hardware, so that a model carries over to other shapes and processors. Saved models hold
their names. After a change, raise `SCHEMA_VERSION` and train the prior again.
"""

from collections import Counter
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from autosched.backends.cpu.estimate.caches import Footprints, consecutive_tiles, footprints
from autosched.backends.cpu.estimate.cycles import Estimate
from autosched.backends.cpu.estimate.registers import SLOTS_PER_CYCLE, TileCost
from autosched.schedule.nest import REGISTER, Nest
from autosched.schedule.state import ceil_div
from autosched.target import Setting
from autosched.target.families import family_of

SCHEMA_VERSION = 1


class _Statement:
    """What several features need. "The constant" is the largest that the stage reads."""

    def __init__(
        self, nest: Nest, nests: dict[str, Nest], found: dict[str, Footprints], setting: Setting, children: int
    ):
        analysis, outer, every = nest.analysis, nest.outer_loops, np.arange(nest.rows)
        self.nest, self.analysis, self.hardware, self.children = nest, analysis, setting.hardware, children
        self.spatial, self.itemsize, self.own = analysis.spatial, analysis.buffer.itemsize, found[analysis.name]
        self.tile = TileCost(nest, setting.hardware)
        self.time = Estimate(nest, nests, found, self.tile, setting)
        self.register = np.minimum(nest.tiles[:, REGISTER], nest.extent)
        self.along = np.arange(len(analysis.axes)) == nest.vector
        self.length = nest.extent[:, self.along].prod(axis=1)
        self.rows = self.register[:, : self.spatial][:, ~self.along[: self.spatial]]
        self.store_strides = np.array([*analysis.write.strides, 0], float) * self.itemsize
        self.packed = [access.packed for access in analysis.accesses]
        self.constant = max((a for a in analysis.reads if a.packed), key=lambda a: a.buffer.nbytes, default=None)
        self.uses = np.append(self.constant.uses if self.constant else np.zeros(len(analysis.axes), bool), False)
        self.operand = np.argmax([0 if access.packed else access.buffer.nbytes for access in analysis.reads] or [0])
        # The loops around the tile. A last one, of one pass along no axis, stands in where there is no other.
        axes = np.pad(nest.order[:, :outer], ((0, 0), (0, 1)), constant_values=len(analysis.axes))
        trips = np.pad(nest.trips[:, :outer], ((0, 0), (0, 1)), constant_values=1)
        numbered = np.where(trips > 1, np.arange(outer + 1), -1)
        inner = numbered.max(axis=1)
        self.inner_axis, self.outer_axis = axes[every, inner], axes[every, np.argmax(trips > 1, axis=1)]
        self.inner_trips, self.inner_bytes = trips[every, inner], self.own.resident[every, np.maximum(inner, 0)]
        self.parent_bytes = found[(nest.parent or nest).analysis.name].resident[every, nest.depth]


_FEATURES: dict[str, Callable[[_Statement], ArrayLike]] = {
    # The processor
    "vector_bytes": lambda s: s.hardware.vector_bytes,
    "l2_rate": lambda s: family_of(s.hardware).bytes_per_cycle[1],  # into the second cache
    # The stage
    "terms": lambda s: s.analysis.reduction.size if s.analysis.reduction else 1,
    "reuse": lambda s: s.analysis.has_reuse,
    "guarded": lambda s: any(access.guarded for access in s.analysis.reads),
    "unrolled_by_tables": lambda s: s.analysis.granules.prod(),
    "attached": lambda s: s.nest.parent is not None,
    "guests": lambda s: s.children,  # the stages that are attached to it
    # Points computed, over the points that it has
    "redundancy": lambda s: (
        s.own.runs * s.nest.extent[:, : s.spatial].prod(axis=1, dtype=float) / s.analysis.stage.size
    ),
    # The register tile. `TileCost` explains what comes from there.
    "lanes": lambda s: s.nest.lanes * s.itemsize / s.hardware.vector_bytes,
    "vector_is_reduction": lambda s: s.tile.merges_lanes,
    "vector_fill": lambda s: s.length / (ceil_div(s.length, s.nest.lanes) * s.nest.lanes),
    "vectors": lambda s: ceil_div(s.register[:, s.along].prod(axis=1), s.nest.lanes),
    "rows": lambda s: s.rows.prod(axis=1),  # its points along the other spatial axes
    "row_axes": lambda s: (s.rows > 1).sum(axis=1),
    "tile_fill": lambda s: (s.nest.extent / (ceil_div(s.nest.extent, s.register) * s.register)).prod(axis=1),
    "accumulators": lambda s: s.tile.accumulators / s.hardware.vector_registers,
    "registers": lambda s: s.tile.registers / s.hardware.vector_registers,
    "streams": lambda s: s.tile.streams,
    "loads_per_slot": lambda s: s.tile.loads / np.maximum(s.tile.slots, 1),
    "chain": lambda s: s.tile.chain,
    "slots": lambda s: s.tile.slots,
    "busy": lambda s: s.tile.slots / SLOTS_PER_CYCLE / s.tile.pass_cycles,  # how nearly arithmetic is the limit
    "passes": lambda s: s.tile.passes,
    "innermost_passes": lambda s: s.tile.innermost_passes,
    "edge_share": lambda s: s.tile.edge_cycles / (s.tile.edge_cycles + s.tile.passes * s.tile.pass_cycles),
    "reduction_blocks": lambda s: s.tile.blocks,
    "conflicts": lambda s: s.tile.conflicts,
    "scattered": lambda s: s.tile.scattered,
    "border": lambda s: s.tile.border,  # the share of tiles that run with conditions
    "kept": lambda s: s.tile.kept,  # the share of terms that padding does not remove
    "borders_split": lambda s: s.nest.borders * (s.tile.border > 0),
    "instructions": lambda s: s.tile.instructions,
    # The loops around it. "Inner" is the innermost, and a sweep is the adjacent bytes that they run through in order.
    "inner_trips": lambda s: s.inner_trips,
    "inner_is_vector_axis": lambda s: s.inner_axis == s.nest.vector,
    "inner_keeps_constant": lambda s: ~s.uses[s.inner_axis] * (s.constant is not None),
    "inner_store_stride": lambda s: s.store_strides[s.inner_axis],
    "store_run": lambda s: s.register[:, s.store_strides[:-1] == s.itemsize].prod(axis=1) * s.itemsize,  # of one tile
    "store_sweep": lambda s: s.own.sweeps[-1],
    "read_sweep": lambda s: s.own.sweeps[s.operand],  # of the largest operand that is no constant
    "constant_passes": lambda s: consecutive_tiles(s.nest, s.uses),
    "prefetch_near": lambda s: s.nest.prefetches.near,
    "prefetch_block": lambda s: s.nest.prefetches.far,
    "prefetch_epilogue": lambda s: s.nest.prefetches.epilogue,
    # The share of a cache that one pass of a loop takes. "Host" is the parent's loop that the stage is attached in.
    "tile_in_l1": lambda s: s.own.resident[:, s.nest.outer_loops] / s.hardware.l1_bytes,
    "block_in_l1": lambda s: s.inner_bytes / s.hardware.l1_bytes,
    "block_in_l2": lambda s: s.own.resident[:, s.nest.outer_loops - s.spatial] / s.hardware.l2_bytes,
    "chunk_in_l2": lambda s: s.own.resident[:, s.spatial] / s.hardware.l2_bytes,
    "host_in_l1": lambda s: s.parent_bytes / s.hardware.l1_bytes,
    "host_in_l2": lambda s: s.parent_bytes / s.hardware.l2_bytes,
    "constant_in_l2": lambda s: (s.constant.buffer.nbytes if s.constant else 0) / s.hardware.l2_bytes,
    # Bytes into a cache, for each cycle of arithmetic
    "l1_traffic": lambda s: s.time.moved[0].sum(axis=0) / s.time.arithmetic,
    "l2_traffic": lambda s: s.time.moved[1].sum(axis=0) / s.time.arithmetic,
    "l3_traffic": lambda s: s.time.moved[2].sum(axis=0) / s.time.arithmetic,
    "l2_constant_traffic": lambda s: s.time.moved[1][s.packed].sum(axis=0) / s.time.arithmetic,
    "l3_constant_traffic": lambda s: s.time.moved[2][s.packed].sum(axis=0) / s.time.arithmetic,
    "l2_store_traffic": lambda s: s.time.moved[1][-1] / s.time.arithmetic,
    # Threads
    "cores": lambda s: s.hardware.num_cores,
    "chunks": lambda s: s.time.chunks / s.hardware.num_cores,
    "imbalance": lambda s: s.time.imbalance,
    "divides_constant": lambda s: s.uses[s.outer_axis],  # whether they work on different parts of it
    "divides_rows": lambda s: s.outer_axis == 0,  # whether they share out the first axis, as most tasks do
    # In all
    "waiting": lambda s: s.time.waits.sum(axis=0) / s.time.arithmetic,
    "cycles": lambda s: s.time.cycles,
}
NAMES = tuple(_FEATURES)


def of_nests(nests: dict[str, Nest], setting: Setting) -> np.ndarray:
    """[row, statement, feature]"""
    found, children = footprints(nests, setting.hardware), Counter(nest.parent for nest in nests.values())
    matrix = np.empty((len(nests), len(NAMES), next(iter(nests.values())).rows), np.float32)
    for n, nest in enumerate(nests.values()):
        statement = _Statement(nest, nests, found, setting, children[nest])
        for column, feature in enumerate(_FEATURES.values()):
            matrix[n, column] = feature(statement)
    return np.ascontiguousarray(matrix.transpose(2, 0, 1))
