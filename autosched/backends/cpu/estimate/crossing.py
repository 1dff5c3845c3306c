"""The activations that pass between cores. For all rows at once.

A temporary is at home in the cores that wrote it. In a network, each core is home to a share of the rows of every
argument, so that all layers have a reason to agree on one split.
"""

import numpy as np

from autosched.schedule.nest import Nest
from autosched.schedule.state import ceil_div
from autosched.target import Hardware, Setting
from autosched.te.dag import Buffer
from autosched.te.definition import Definition

_MOST_INPUT_PER_OUTPUT = 16  # A far larger input is a table or a cache, which no layer has just written.
_PAGE_BYTES, _FETCHED_AHEAD = 4096, 512
_UNSPLIT = -1


def passed_on(definition: Definition, setting: Setting) -> list[Buffer]:
    """The arguments that go from one layer to the next in the cores' own caches."""
    hardware = setting.hardware
    if hardware.gpu or hardware.num_cores == 1 or not setting.weight_bytes:
        return []
    most = min(hardware.num_cores * hardware.l2_bytes, _MOST_INPUT_PER_OUTPUT * definition.args[-1].nbytes)
    return [arg for arg in definition.args if arg.role != "constant" and arg.size > 1 and arg.nbytes <= most]


def crossing_bytes(nest: Nest, nests: dict[str, Nest], setting: Setting) -> np.ndarray:
    """[row]: what the busiest core reads or writes of the other cores' data, in one call."""
    cores, total = setting.hardware.num_cores, np.zeros(nest.rows)
    if cores == 1:
        return total
    arguments = {arg.name for arg in passed_on(nest.analysis.definition, setting)}
    axis, is_shared = _split_axis(nest), _is_shared(nest)
    for access in nest.analysis.accesses:
        buffer, producer = access.buffer, nests.get(access.buffer.name)
        if buffer.name in arguments:
            home = np.full(nest.rows, np.argmax(np.array(buffer.hinted_strides) * (access.shape > 1)))
        elif producer and producer is not nest and not producer.parent and buffer.role == "temp":
            home = _split_axis(producer)
            if buffer.nbytes > cores * setting.hardware.l2_bytes:
                continue
        else:
            continue
        moves = np.pad(access.slope > 0, (0, 1))  # [dimension, axis]. The last of each stands for no split.
        is_home = moves[home, axis] | ((home == _UNSPLIT) & ~is_shared)
        share = np.where(moves[:, axis].any(axis=0), 1 / cores, 1) * np.where(home == _UNSPLIT, 1, 1 - 1 / cores)
        total += buffer.nbytes * share * ~is_home
    return total + (0 if nest.parent else _overfetched(nest, axis, setting.hardware))


def readers(nest: Nest, cores: int) -> np.ndarray:
    """[access, row]: how many cores read each of its elements."""
    uses = np.pad([access.uses for access in nest.analysis.accesses], ((0, 0), (0, 1)))
    return np.where(uses[:, _split_axis(nest)] | ~_is_shared(nest), 1, cores)


def _overfetched(nest: Nest, axis: np.ndarray, hardware: Hardware) -> np.ndarray:
    """Where cores store into one page, their prefetchers take each other's lines, in every pass over the result."""
    analysis, cores, nbytes = nest.analysis, hardware.num_cores, nest.analysis.buffer.nbytes
    spans = (
        np.array([*analysis.buffer.hinted_strides, 0]) * [*analysis.buffer.hinted_shape, 0] * analysis.buffer.itemsize
    )
    run = spans[axis] / cores
    interleaved = (run > 0) & (run < _PAGE_BYTES) & (2 * spans[axis] <= nbytes) & (nbytes <= cores * hardware.l2_bytes)
    passes = ceil_div(nest.extent, nest.tiles[:, 1])[:, analysis.spatial :].prod(axis=1)
    return np.asarray(interleaved * passes * nbytes / cores * _FETCHED_AHEAD / np.maximum(run, _FETCHED_AHEAD))


def _is_shared(nest: Nest) -> np.ndarray:
    if nest.parent is not None:
        return _is_shared(nest.parent)
    spatial = nest.analysis.spatial
    return np.asarray(((nest.trips[:, :spatial] > 1) & (np.arange(spatial) < nest.parallel[:, None])).any(axis=1))


def _split_axis(nest: Nest) -> np.ndarray:
    """[row]: the axis along which the cores get different parts. An attached stage follows its parent's rows."""
    analysis, spatial = nest.analysis, nest.analysis.spatial
    if not spatial:
        return np.full(nest.rows, _UNSPLIT)
    if nest.parent is None:
        outermost = nest.order[np.arange(nest.rows), np.argmax(nest.trips[:, :spatial] > 1, axis=1)]
        return np.where(_is_shared(nest), outermost, _UNSPLIT)
    partial = nest.extent[:, :spatial] < analysis.extents[:spatial]
    by_rows = _split_axis(nest.parent) == np.argmax(nest.parent.analysis.extents > 1)
    return np.where(by_rows & partial.any(axis=1), np.argmax(partial, axis=1), _UNSPLIT)
