"""What a nest's loops keep in each cache, and what they fetch into it again. For all rows at once."""

from dataclasses import dataclass

import numpy as np

from autosched.backends.cpu.estimate.operands import SET_SPAN
from autosched.schedule.analysis import Access
from autosched.schedule.nest import Nest
from autosched.schedule.state import ceil_div
from autosched.target import Hardware

_USABLE = 0.8  # the share of a cache that a loop can fill before it evicts its own data
_STREAMS = 16  # that the prefetchers follow at once
_LONGEST_SWEEP = 1 << 16


@dataclass(frozen=True)
class Footprints:
    passes: np.ndarray
    """[row, depth]: how often the body of the first `depth` loops runs, in one run of the nest."""
    runs: np.ndarray
    """[row]: how often the nest runs in one call."""
    touched: np.ndarray
    """[access, row, depth]: bytes that one such pass touches. The store comes last."""
    sweeps: np.ndarray
    """[access, row]: the adjacent bytes that its loops run through, in few enough places for prefetchers to follow."""
    resident: np.ndarray
    """[row, depth]: the cache that it takes to hold them, with those of the stages attached inside."""


def footprints(nests: dict[str, Nest], hardware: Hardware) -> dict[str, Footprints]:
    found: dict[str, Footprints] = {}
    for name, nest in nests.items():
        counts = _tile_counts(nest)
        span = nest.extent[:, None] / counts - 1
        touched, occupied, sweeps = np.stack(
            [_bytes(access, span, hardware) for access in nest.analysis.accesses], axis=1
        )
        every = np.arange(nest.rows)
        for n, access in enumerate(nest.analysis.reads):  # an attached buffer is used over and over
            if (child := nests.get(access.buffer.name)) and child.parent is not None:
                region = child.extent[:, : child.analysis.spatial].prod(axis=1, dtype=float)
                occupied[n] = np.minimum(occupied[n], region[:, None] * child.analysis.buffer.itemsize)
        runs = np.ones(nest.rows)
        if nest.parent is not None:
            parent = found[nest.parent.analysis.name]
            runs = parent.runs * parent.passes[every, nest.depth]
        found[name] = Footprints(counts.prod(axis=2), runs, touched, sweeps.max(axis=2), occupied.sum(axis=0))
    for name, nest in reversed(nests.items()):
        if nest.parent is not None:
            own, parent = found[name], found[nest.parent.analysis.name]
            encloses = np.arange(parent.resident.shape[1]) <= nest.depth[:, None]
            parent.resident[...] += encloses * (own.resident[:, :1] - own.touched[-1, :, :1])
    return found


def _tile_counts(nest: Nest) -> np.ndarray:
    """[row, depth, axis]"""
    extent, (outer, middle, register) = nest.extent, nest.tiles.swapaxes(0, 1)
    within = extent // outer * ceil_div(outer, middle) + ceil_div(extent % outer, middle)
    counts = np.stack([np.ones_like(extent), ceil_div(extent, outer), within, ceil_div(extent, register)], axis=1)
    return np.take_along_axis(counts.astype(float), nest.passed, axis=1)


def _bytes(access: Access, span: np.ndarray, hardware: Hardware) -> np.ndarray:
    """Bytes in whole lines; the cache that they occupy, which is more where rows share sets; and the sweep."""
    buffer = access.buffer
    widths = np.minimum(span @ access.slope.T + access.spread, access.shape)
    if (sparse := access.spread > access.taps).any():
        widths[:, :, sparse] = np.minimum(widths, (span @ access.slope.T + 1) * access.taps)[:, :, sparse]
    exact = widths.prod(axis=2) * buffer.itemsize
    if access.packed or not buffer.shape:
        return np.stack([exact, exact, np.full_like(exact, _LONGEST_SWEEP)])
    order = np.argsort(buffer.hinted_strides)
    run, whole = np.full_like(exact, buffer.itemsize), np.ones(exact.shape, bool)
    for dim in order:
        run *= np.where(whole, widths[:, :, dim], 1)
        whole &= widths[:, :, dim] >= access.shape[dim]
    lines = np.where(whole, run, np.maximum(run, hardware.cache_line_bytes))
    touched = exact * lines / run
    sweep = np.where(exact <= _STREAMS * run, np.minimum(run, _LONGEST_SWEEP), run[:, -1:])
    if len(order) == 1 or buffer.role == "temp":
        return np.stack([touched, touched, sweep])
    spans = np.gcd(np.array(buffer.hinted_strides)[order[1:]] * buffer.itemsize, SET_SPAN)
    apart = np.where(widths[:, :, order[1:]] > 1.5, spans, SET_SPAN).min(axis=2)
    crowding = np.where(touched > 4 * lines, np.maximum(apart / lines, 1), 1)
    return np.stack([touched, touched * np.sqrt(crowding), sweep])


def consecutive_tiles(nest: Nest, uses: np.ndarray) -> np.ndarray:
    """[row]: how many register tiles in a row share one block of an operand that `uses` these axes."""
    outer = nest.outer_loops
    trips, loops = nest.trips[:, :outer], np.arange(outer)
    changes = np.where(uses[nest.order[:, :outer]] & (trips > 1), loops, -1).max(axis=1, initial=-1)
    return np.asarray(np.where(loops > changes[:, None], trips, 1).prod(axis=1, dtype=float))


def traffic(
    nest: Nest, nests: dict[str, Nest], found: dict[str, Footprints], capacity: float, cores: int
) -> np.ndarray:
    """[access, row]: bytes that one call brings into a cache. A loop keeps what it reuses if one of its passes fits."""
    own, every = found[nest.analysis.name], np.arange(nest.rows)
    capacity *= _USABLE
    loop = np.clip((own.resident > capacity).sum(axis=1) - 1, 0, None)
    moved = own.touched[:, every, loop] * own.passes[every, loop] * own.runs

    def stays(child: Nest) -> np.ndarray:
        assert child.parent is not None
        return np.asarray(found[child.parent.analysis.name].resident[every, child.depth] <= capacity)

    for n, access in enumerate(nest.analysis.accesses):
        producer = nests.get(access.buffer.name)
        whole = access.buffer.size * access.buffer.itemsize
        if producer is not None and producer.parent is not None:
            moved[n] *= ~stays(producer)
        elif nest.parent is not None:
            once = np.sqrt(whole * np.maximum(own.touched[n, :, 0], whole) * cores)
            moved[n] = np.where(stays(nest), np.minimum(moved[n], once), moved[n])
        elif nest.analysis.spatial and cores > 1:  # every core fetches what the outermost parallel loop does not divide
            outermost = nest.order[every, np.argmax(nest.trips[:, : nest.analysis.spatial] > 1, axis=1)]
            moved[n] = np.maximum(moved[n], own.touched[n, :, 0] * np.where(access.uses[outermost], 1, cores))
    return moved
