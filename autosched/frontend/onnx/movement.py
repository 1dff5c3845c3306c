"""Concatenation, padding, gathers and masks."""

import numpy as np

from autosched.frontend.errors import Unsupported
from autosched.frontend.onnx.registry import Site, converts, normalized
from autosched.graph.ir import Edge, constant
from autosched.graph.ops import movement
from autosched.graph.ops.base import add, sub
from autosched.graph.ops.elementwise import cast, either, equal, less, less_equal, maximum, minimum, where
from autosched.graph.ops.quantized import take_rows
from autosched.graph.ops.reductions import positions
from autosched.graph.ops.sizes import iota
from autosched.te.dtype import INT64


@converts("Concat")
def concat(site: Site) -> Edge:
    return movement.concat(site.all, site.axis(max(each.rank for each in site.all)))


@converts("Pad")
def pad(site: Site) -> Edge:
    x, pads = site[0], site.known("pads")
    axes = site.known("axes", range(x.rank))
    before, after = [0] * x.rank, [0] * x.rank
    for axis, start, end in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        before[normalized(axis, x.rank)], after[axis] = start, end
    fill = site.scalar(2) or constant(site.attributes.get("value", 0), x.dtype)
    return movement.pad(x, before, after, site.attributes["mode"], fill)


@converts("Gather")
def gather(site: Site) -> Edge:
    return movement.take(site[0], site[1], axis) if (axis := site.axis()) else take_rows(site[0], site[1])


@converts("GatherElements")
def gather_elements(site: Site) -> Edge:
    along = [None if dim == site.axis() else dim for dim in range(site[0].rank)]
    return movement.gather(site[0], along, [site[1]], site[1].shape)


@converts("GatherND")
def gather_nd(site: Site) -> Edge:
    data, indices, batch = site[0], site[1], site.attributes.get("batch_dims", 0)
    outer, depth = indices.shape[:-1], int(indices.shape[-1])
    inner = data.shape[batch + depth :]
    columns = [indices.slice(len(outer), n, 1).reshape([*outer, *[1] * len(inner)]) for n in range(depth)]
    along = [*range(batch), *[None] * depth, *range(len(outer), len(outer) + len(inner))]
    return movement.gather(data, along, columns, [*outer, *inner])


@converts("ScatterND", limits="constant indices, no reduction")
def scatter_nd(site: Site) -> Edge:
    return movement.scatter(site[0], tuple(np.moveaxis(_scattered_indices(site), -1, 0)), site[2])


@converts("ScatterElements", "Scatter", limits="constant indices, no reduction")
def scatter_elements(site: Site) -> Edge:
    indices, axis = _scattered_indices(site), site.axis()
    places = np.indices(indices.shape, sparse=True)
    return movement.scatter(site[0], (*places[:axis], indices, *places[axis + 1 :]), site[2])


def _scattered_indices(site: Site) -> np.ndarray:
    if site.attributes.get("reduction", "none") != "none":
        raise Unsupported("it has a reduction")
    return np.array(site.known("indices"), INT64).reshape(site[1].shape)


@converts("Trilu")
def trilu(site: Site) -> Edge:
    x, (rows, columns) = site[0], site[0].shape[-2:]
    diagonal, column = iota(rows).reshape([rows, 1]), iota(columns)
    if k := site.scalar(1):
        diagonal = add(diagonal, minimum(maximum(k, -rows), columns))
    return where(less_equal(diagonal, column) if site.attributes["upper"] else less_equal(column, diagonal), x, 0)


@converts("ReverseSequence")
def reverse_sequence(site: Site) -> Edge:
    x, time, batch = site[0], site.attributes["time_axis"], site.attributes["batch_axis"]
    if {time, batch} != {0, 1}:
        raise ValueError("its batch and its time must be the first two axes")
    step, length = positions(x, time), site[1].reshape([x.shape[batch], *[1] * (x.rank - 1 - batch)])
    source = where(less(step, length), sub(sub(length, 1), step), step)
    return movement.gather(x, [None if dim == time else dim for dim in range(x.rank)], [source], x.shape)


@converts("OneHot")
def one_hot(site: Site) -> Edge:
    indices, depth = cast(site[0], INT64), int(site.number("depth"))
    axis = site.axis(indices.rank + 1)
    indices = indices.reshape([*indices.shape[:axis], 1, *indices.shape[axis:]])
    classes = np.arange(depth).reshape(-1, *[1] * (indices.rank - 1 - axis))
    hot = equal(indices, constant(classes))
    if site.opset >= 11:
        hot = either(hot, equal(indices, constant(classes - depth)))
    off, on = (site[2].slice(0, n, 1) for n in (0, 1))
    return where(hot, on, off)
