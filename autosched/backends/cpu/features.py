"""What the cost model sees of each statement, and the analytic estimate that it corrects.

Features are relative to the hardware, so that a model carries over to other shapes and processors.
"""

from collections import Counter
from dataclasses import dataclass, fields

import numpy as np

from autosched.backends.cpu.estimate.caches import Footprints, accesses, footprints
from autosched.backends.cpu.estimate.cycles import estimate
from autosched.backends.cpu.estimate.registers import tile_cost
from autosched.schedule.nest import REGISTER, Nest, ceil_div
from autosched.target import Setting
from autosched.target.families import family_of

SCHEMA_VERSION = 1

Feature = np.ndarray | float


@dataclass(frozen=True)
class Features:
    # The processor
    vector_bytes: Feature
    l2_rate: Feature
    """Bytes for each cycle that reach the second cache."""
    # The stage
    terms: Feature
    """Size of the reduction."""
    reuse: Feature
    guarded: Feature
    unrolled_by_tables: Feature
    attached: Feature
    guests: Feature
    redundancy: Feature
    """Points computed, over the points that the stage has."""
    # The register tile
    lanes: Feature
    """Of a full vector."""
    vector_is_reduction: Feature
    vector_fill: Feature
    vectors: Feature
    rows: Feature
    """Points of the tile along the other spatial axes."""
    row_axes: Feature
    tile_fill: Feature
    """The average tile, over a whole one."""
    accumulators: Feature
    """Of all registers, like the next."""
    registers: Feature
    streams: Feature
    loads_per_slot: Feature
    chain: Feature
    slots: Feature
    busy: Feature
    """The share of the reduction loop's cycles in which arithmetic is the limit."""
    passes: Feature
    innermost_passes: Feature
    edge_share: Feature
    """Of cycles outside the reduction's loops."""
    reduction_blocks: Feature
    conflicts: Feature
    scattered: Feature
    border: Feature
    kept: Feature
    borders_split: Feature
    instructions: Feature
    # The loops around it
    inner_trips: Feature
    inner_is_vector_axis: Feature
    inner_keeps_constant: Feature
    """Whether the innermost loop around the tile reuses the largest constant."""
    inner_store_stride: Feature
    store_run: Feature
    """Adjacent bytes that a tile stores."""
    store_sweep: Feature
    """Those that the loops around it run through in order."""
    read_sweep: Feature
    """Likewise, of the largest operand that is no constant."""
    constant_passes: Feature
    """Consecutive tiles that share a block of the largest constant."""
    prefetch_near: Feature
    prefetch_block: Feature
    prefetch_epilogue: Feature
    # Caches
    tile_in_l1: Feature
    block_in_l1: Feature
    block_in_l2: Feature
    chunk_in_l2: Feature
    host_in_l1: Feature
    host_in_l2: Feature
    constant_in_l2: Feature
    l1_traffic: Feature
    """Bytes for each cycle of arithmetic, like the next five."""
    l2_traffic: Feature
    l3_traffic: Feature
    l2_constant_traffic: Feature
    l3_constant_traffic: Feature
    l2_store_traffic: Feature
    # Threads
    cores: Feature
    chunks: Feature
    """For each core."""
    imbalance: Feature
    divides_constant: Feature
    """Whether threads work on different parts of the largest constant."""
    divides_rows: Feature
    """Whether they share out the outermost axis, as neighbouring tasks mostly do."""
    # In all
    waiting: Feature
    """Cycles of all traffic, for each of arithmetic."""
    cycles: Feature


NAMES = tuple(field.name for field in fields(Features))


def of_nests(nests: dict[str, Nest], setting: Setting) -> np.ndarray:
    """[row, statement, feature]"""
    found = footprints(nests, setting.hardware)
    matrix = np.empty((len(nests), len(NAMES), next(iter(nests.values())).rows), np.float32)
    attached = Counter(nest.parent for nest in nests.values())
    for n, nest in enumerate(nests.values()):
        features = _statement(nest, nests, found, setting, attached[nest])
        for column, name in enumerate(NAMES):
            matrix[n, column] = getattr(features, name)
    return np.ascontiguousarray(matrix.transpose(2, 0, 1))


def _statement(
    nest: Nest, nests: dict[str, Nest], found: dict[str, Footprints], setting: Setting, attached: int
) -> Features:
    hardware, rates = setting.hardware, family_of(setting.hardware).bytes_per_cycle
    analysis, own, every, cores = nest.analysis, found[nest.analysis.name], np.arange(nest.rows), hardware.num_cores
    spatial, outer = analysis.spatial, nest.outer_loops
    tile = tile_cost(nest, hardware)
    time = estimate(nest, nests, found, tile, setting)
    arithmetic, moved, constant = time.arithmetic, time.moved, np.array([access.packed for access in accesses(nest)])
    largest = max((a for a in analysis.reads if a.packed), key=lambda access: access.buffer.nbytes, default=None)
    uses = np.append(largest.uses if largest else np.zeros(len(analysis.axes), bool), False)
    # A last loop, of one pass along no axis, stands in where there is no other.
    axes = np.pad(nest.order[:, :outer], ((0, 0), (0, 1)), constant_values=len(analysis.axes))
    trips = np.pad(nest.trips[:, :outer], ((0, 0), (0, 1)), constant_values=1)
    numbered = np.where(trips > 1, np.arange(outer + 1), -1)
    inner, outermost = numbered.max(axis=1), np.argmax(trips > 1, axis=1)
    changes = np.where(uses[axes], numbered, -1).max(axis=1)
    store_strides = np.array([*analysis.write.strides, 0], float) * analysis.buffer.itemsize
    register = np.minimum(nest.tiles[:, REGISTER], nest.extent)
    along = np.arange(len(analysis.axes)) == nest.vector
    rows = register[:, :spatial][:, ~along[:spatial]]
    length = nest.extent[:, along].prod(axis=1)
    parent = own.resident[:, 0] if nest.parent is None else found[nest.parent.analysis.name].resident[every, nest.depth]
    variable = np.argmax([0 if access.packed else access.buffer.nbytes for access in analysis.reads] or [0])
    return Features(
        vector_bytes=hardware.vector_bytes,
        l2_rate=rates[1],
        terms=analysis.reduction.size if analysis.reduction else 1,
        reuse=analysis.has_reuse,
        guarded=any(access.guarded for access in analysis.reads),
        unrolled_by_tables=analysis.granules.prod(),
        attached=nest.parent is not None,
        guests=attached,
        redundancy=own.runs * nest.extent[:, :spatial].prod(axis=1, dtype=float) / analysis.stage.size,
        lanes=nest.lanes * analysis.buffer.itemsize / hardware.vector_bytes,
        vector_is_reduction=along[spatial:].any(),
        vector_fill=length / (ceil_div(length, nest.lanes) * nest.lanes),
        vectors=ceil_div(register[:, along].prod(axis=1), nest.lanes),
        rows=rows.prod(axis=1),
        row_axes=(rows > 1).sum(axis=1),
        tile_fill=(nest.extent / (ceil_div(nest.extent, register) * register)).prod(axis=1),
        accumulators=tile.accumulators / hardware.vector_registers,
        registers=tile.registers / hardware.vector_registers,
        streams=tile.streams,
        loads_per_slot=tile.loads / np.maximum(tile.slots, 1),
        chain=tile.chain,
        slots=tile.slots,
        busy=tile.slots / 2 / tile.step_cycles,
        passes=tile.passes,
        innermost_passes=tile.innermost_passes,
        edge_share=tile.edge_cycles / (tile.edge_cycles + tile.passes * tile.step_cycles),
        reduction_blocks=ceil_div(nest.extent, nest.tiles[:, 1])[:, spatial:].prod(axis=1),
        conflicts=tile.conflicts,
        scattered=tile.scattered,
        border=tile.border,
        kept=tile.kept,
        borders_split=nest.borders * (tile.border > 0),
        instructions=tile.instructions,
        inner_trips=trips[every, inner],
        inner_is_vector_axis=axes[every, inner] == nest.vector,
        inner_keeps_constant=~uses[axes[every, inner]] * (largest is not None),
        inner_store_stride=store_strides[axes[every, inner]],
        store_run=register[:, store_strides[:-1] == analysis.buffer.itemsize].prod(axis=1) * analysis.buffer.itemsize,
        store_sweep=own.sweeps[-1],
        read_sweep=own.sweeps[variable],
        constant_passes=np.where(numbered > changes[:, None], trips, 1).prod(axis=1, dtype=float),
        prefetch_near=nest.prefetches.near,
        prefetch_block=nest.prefetches.far,
        prefetch_epilogue=nest.prefetches.epilogue,
        tile_in_l1=own.resident[:, outer] / hardware.l1_bytes,
        block_in_l1=own.resident[every, np.maximum(inner, 0)] / hardware.l1_bytes,
        block_in_l2=own.resident[:, outer - spatial] / hardware.l2_bytes,
        chunk_in_l2=own.resident[:, spatial] / hardware.l2_bytes,
        host_in_l1=parent / hardware.l1_bytes,
        host_in_l2=parent / hardware.l2_bytes,
        constant_in_l2=(largest.buffer.nbytes if largest else 0) / hardware.l2_bytes,
        l1_traffic=moved[0].sum(axis=0) / arithmetic,
        l2_traffic=moved[1].sum(axis=0) / arithmetic,
        l3_traffic=moved[2].sum(axis=0) / arithmetic,
        l2_constant_traffic=moved[1][constant].sum(axis=0) / arithmetic,
        l3_constant_traffic=moved[2][constant].sum(axis=0) / arithmetic,
        l2_store_traffic=moved[1][-1] / arithmetic,
        cores=cores,
        chunks=time.chunks / cores,
        imbalance=time.imbalance,
        divides_constant=uses[axes[every, outermost]],
        divides_rows=axes[every, outermost] == 0,
        waiting=time.waits.sum(axis=0) / arithmetic,
        cycles=time.cycles,
    )
