"""Concatenation, padding, gathers and masks."""

from autosched.frontend.onnx.axes import by_dimension
from autosched.frontend.onnx.loops import at_step
from autosched.frontend.onnx.registry import Site, converts
from autosched.graph.ir import Edge, constant
from autosched.graph.ops import movement
from autosched.graph.ops.base import add, sub
from autosched.graph.ops.elementwise import cast, either, equal, less, less_equal, maximum, minimum, modulo, where
from autosched.graph.ops.quantized import take_rows
from autosched.graph.ops.reductions import positions
from autosched.graph.ops.scatter import scatter
from autosched.graph.ops.sizes import iota
from autosched.graph.trace import extent
from autosched.te.dtype import INT64


@converts("Concat")
def concat(site: Site) -> Edge:
    return movement.concat(site.all, site.axis(max(each.rank for each in site.all)))


@converts("Pad")
def pad(site: Site) -> Edge:
    x, pads = site[0], site.sizes("pads")
    axes = site.sizes("axes", range(x.rank))
    before, after = (by_dimension(axes, each, x.rank) for each in (pads[: len(axes)], pads[len(axes) :]))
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


_REDUCERS = {"none": None, "add": "sum", "mul": "product", "max": "max", "min": "min", "mean": "mean"}


@converts("ScatterND")
def scatter_nd(site: Site) -> Edge:
    (data, indices, updates), last = site.all, site[1].rank - 1
    columns = [at_step(indices, last, n) for n in range(int(indices.shape[last]))]
    updates = updates.reshape([*indices.shape[:last], *data.shape[len(columns) :]])
    return scatter(data, columns, updates, _REDUCERS[site.attributes.get("reduction", "none")])


@converts("ScatterElements", "Scatter")
def scatter_elements(site: Site) -> Edge:
    data, indices, updates = site.all
    places = [indices if dim == site.axis() else positions(indices, dim) for dim in range(data.rank)]
    return scatter(data, places, updates.reshape(indices.shape), _REDUCERS[site.attributes.get("reduction", "none")])


@converts("TensorScatter")
def tensor_scatter(site: Site) -> Edge:
    cache, update, axis = site[0], site[1], site.axis()
    *outer, places = [iota(n).reshape([n, *[1] * (axis - dim)]) for dim, n in enumerate(update.shape[: axis + 1])]
    if starts := site.optional(2):
        places = add(places, starts.reshape([update.shape[0], *[1] * axis]))
    if site.attributes["mode"] == "circular":
        places = modulo(places, cache.shape[axis])
    return scatter(cache, [*outer, where(less(places, 0), cache.shape[axis], places)], update)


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
    indices, depth = cast(site[0], INT64), extent(site.size("depth"))
    axis = site.axis(indices.rank + 1)
    indices = indices.reshape([*indices.shape[:axis], 1, *indices.shape[axis:]])
    classes, wrapped = (iota(depth, n).reshape([depth, *[1] * (indices.rank - 1 - axis)]) for n in (0, -depth))
    hot = either(equal(indices, classes), equal(indices, wrapped)) if site.opset >= 11 else equal(indices, classes)
    off, on = (site[2].slice(0, n, 1) for n in (0, 1))
    return where(hot, on, off)
