"""Concatenation, padding, gathers and masks."""

import numpy as np

from autosched.frontend.errors import Unsupported
from autosched.frontend.onnx.registry import Site, converts, normalized
from autosched.frontend.ops import movement
from autosched.frontend.ops.elementwise import cast, either, equal, where
from autosched.graph.ir import Value, constant


@converts("Concat")
def concat(site: Site) -> Value:
    return movement.concat(site.all, site.axis(max(each.rank for each in site.all)))


@converts("Pad")
def pad(site: Site) -> Value:
    x, pads = site[0], site.known("pads")
    axes = site.known("axes", range(x.rank))
    before, after = [0] * x.rank, [0] * x.rank
    for axis, start, end in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        before[normalized(axis, x.rank)], after[axis] = start, end
    fill = site.scalar(2) or constant(site.attributes.get("value", 0), x.dtype)
    return movement.pad(x, before, after, site.attributes["mode"], fill)


@converts("Gather")
def gather(site: Site) -> Value:
    return movement.take(site[0], site[1], site.axis())


@converts("GatherElements")
def gather_elements(site: Site) -> Value:
    along = [None if dim == site.axis() else dim for dim in range(site[0].rank)]
    return movement.gather(site[0], along, [site[1]], site[1].shape)


@converts("GatherND")
def gather_nd(site: Site) -> Value:
    data, indices, batch = site[0], site[1], site.attributes.get("batch_dims", 0)
    *outer, depth = indices.shape
    inner = data.shape[batch + depth :]
    columns = [indices.slice(len(outer), range(n, n + 1)).reshape([*outer, *[1] * len(inner)]) for n in range(depth)]
    along = [*range(batch), *[None] * depth, *range(len(outer), len(outer) + len(inner))]
    return movement.gather(data, along, columns, [*outer, *inner])


@converts("ScatterND", limits="constant indices, no reduction")
def scatter_nd(site: Site) -> Value:
    """As a gather from the data and the updates laid end to end."""
    if site.attributes.get("reduction", "none") != "none":
        raise Unsupported("it has a reduction")
    data, updates = site[0], site[2]
    indices = np.array(site.known("indices"), "int64").reshape(-1, site[1].shape[-1])
    outer, inner = data.shape[: indices.shape[1]], data.shape[indices.shape[1] :]
    sources = np.arange(np.prod(outer)).reshape(outer)
    sources[tuple(indices.T)] = sources.size + np.arange(len(indices))
    both = movement.concat([data.reshape([sources.size, *inner]), updates.reshape([len(indices), *inner])], 0)
    return movement.take(both, constant(sources), 0)


@converts("Trilu")
def trilu(site: Site) -> Value:
    x, k = site[0], site.number("k", 0)
    rows, columns = x.shape[-2:]
    kept = ~np.tri(rows, columns, k - 1, bool) if site.attributes["upper"] else np.tri(rows, columns, k, bool)
    return where(constant(kept), x, 0)


@converts("OneHot")
def one_hot(site: Site) -> Value:
    indices, depth = cast(site[0], "int64"), int(site.number("depth"))
    axis = site.axis(indices.rank + 1)
    indices = indices.reshape([*indices.shape[:axis], 1, *indices.shape[axis:]])
    classes = np.arange(depth).reshape(-1, *[1] * (indices.rank - 1 - axis))
    hot = equal(indices, constant(classes))
    if site.opset >= 11:
        hot = either(hot, equal(indices, constant(classes - depth)))
    off, on = (site[2].slice(0, range(n, n + 1)) for n in (0, 1))
    return where(hot, on, off)
