"""Operators that make constants and sizes, or only change how a tensor is looked at."""

import itertools
import math

import numpy as np

from autosched.frontend.errors import Unsupported
from autosched.frontend.onnx.registry import Site, converts, expands, normalized
from autosched.frontend.onnx.types import dtype_of, supported
from autosched.graph.broadcast import broadcast_shape
from autosched.graph.conditions import distance, require, require_equal
from autosched.graph.fold import checked_shape
from autosched.graph.ir import Edge, constant, filled
from autosched.graph.ops.sizes import iota, sizes
from autosched.te.dim import OpenSize, Size, ceil_div, is_fixed, is_positive, maximum, minimum, product
from autosched.te.dtype import FLOAT32, INT64, DType

expands("CenterCropPad")

_ENDLESS = (1 << 31) - 1  # Exporters write this, or more, for "to the end".


def _extents(site: Site, name: str) -> list[Size]:
    extents: list[Size] = site.known(name)
    for extent in extents:
        require(extent, f"a dimension of {extent} is negative")
    return extents


@converts("Constant")
def literal(site: Site) -> Edge:
    [(name, data)] = site.attributes.items()
    if name in ("value", "sparse_value"):
        return constant(data)
    if name.rstrip("s") not in ("value_float", "value_int"):
        raise Unsupported(f"its attribute `{name}` is not supported")
    return constant(data, FLOAT32 if "float" in name else INT64)


@converts("ConstantOfShape")
def constant_of_shape(site: Site) -> Edge:
    fill = site.attributes.get("value", np.zeros(1, FLOAT32))
    shape = _extents(site, "input")
    return filled(
        fill.reshape(()), checked_shape(shape) if is_fixed(*shape) else shape, supported(DType(fill.dtype.name))
    )


@converts("Range")
def arange(site: Site) -> Edge:
    start, limit, delta = map(site.number, ("start", "limit", "delta"))
    if not delta:
        raise ValueError("its step is zero")
    if not is_fixed(start, limit, delta):
        if any(isinstance(each, float) and each % 1 for each in (start, limit, delta)):
            raise OpenSize(limit if is_fixed(start) else start)
        start, limit = (int(each) if is_fixed(each) else each for each in (start, limit))
        return iota(maximum(-((start - limit) // int(delta)), 0), start, int(delta), site[0].dtype)
    if isinstance(delta, int):  # The distance need not fit the type. A product below may wrap, but its sum wraps back.
        count = -((start - limit) // delta)
    else:
        count = math.ceil(np.array(limit - start, site[0].dtype) / np.array(delta, site[0].dtype))
    return constant(start + delta * np.arange(*checked_shape([max(count, 0)])), site[0].dtype)


@converts("EyeLike")
def eye_like(site: Site) -> Edge:
    dtype = dtype_of(site.attributes["dtype"]) if "dtype" in site.attributes else site[0].dtype
    rows, columns = checked_shape(site[0].shape)
    return constant(np.eye(rows, columns, site.attributes["k"]), supported(dtype))


@converts("NonZero", limits="of a constant only")
def non_zero(site: Site) -> Edge:
    if not site[0].is_known:
        raise Unsupported("its output's shape depends on the data")
    return constant(np.argwhere(site[0].array).T, INT64)


@converts("Shape", narrow=True)
def shape_of(site: Site) -> Edge:
    return sizes(site[0].shape[site.attributes.get("start", 0) : site.attributes.get("end")])


@converts("Size", narrow=True)
def size_of(site: Site) -> Edge:
    return sizes([site[0].size]).reshape(())


@converts("Reshape")
def reshape(site: Site) -> Edge:
    x, shape = site[0], site.known("shape")
    if not site.attributes.get("allowzero"):
        shape = [extent or x.shape[dim] for dim, extent in enumerate(shape)]
    if shape.count(-1) == 1:
        shape[shape.index(-1)] = x.size // -product(shape)
    return x.reshape(shape)


@converts("Flatten")
def flatten(site: Site) -> Edge:
    x, axis = site[0], site.attributes["axis"]
    return x.reshape([product(x.shape[:axis]), product(x.shape[axis:])])


@converts("Squeeze")
def squeeze(site: Site) -> Edge:
    x, axes = site[0], site.known("axes")
    gone = [dim for dim in range(x.rank) if x.shape[dim] == 1] if axes is None else np.ravel(axes).tolist()
    for extent in (each for each in x.shape if axes is None and not is_fixed(each)):
        require(distance(extent, 1) - 1, f"a dimension of {extent} = 1 would be squeezed, and change the rank")
    gone = [normalized(dim, x.rank) for dim in gone]
    return x.reshape([extent for dim, extent in enumerate(x.shape) if dim not in gone])


@converts("Unsqueeze")
def unsqueeze(site: Site) -> Edge:
    shape, axes = list(site[0].shape), np.ravel(site.known("axes")).tolist()
    for axis in sorted(normalized(axis, len(shape) + len(axes)) for axis in axes):
        shape.insert(axis, 1)
    return site[0].reshape(shape)


@converts("Transpose")
def transpose(site: Site) -> Edge:
    x = site[0]
    permutation = site.attributes.get("perm", range(x.rank)[::-1])
    if sorted(permutation) != list(range(x.rank)):
        raise ValueError(f"{permutation} is not a permutation of the axes")
    return x.transpose(permutation)


@converts("Expand")
def expand(site: Site) -> Edge:
    return site[0].broadcast(broadcast_shape([site[0]], _extents(site, "shape")))


@converts("Tile")
def tile(site: Site) -> Edge:
    pairs = list(zip(_extents(site, "repeats"), site[0].shape, strict=True))
    spaced = site[0].reshape([n for _, extent in pairs for n in (1, extent)])
    return spaced.broadcast([n for pair in pairs for n in pair]).reshape([count * extent for count, extent in pairs])


@converts("Slice")
def strided_slice(site: Site) -> Edge:
    x, starts = site[0], site.known("starts")
    axes, steps = site.known("axes", range(len(starts))), site.known("steps", [1] * len(starts))
    for axis, start, end, step in zip(axes, starts, site.known("ends"), steps, strict=True):
        extent = x.shape[normalized(axis, x.rank)]
        if not (step := int(step)):
            raise ValueError("its step is zero")
        # Unlike Python, ONNX clamps a start that lies before the first element also when it steps backwards.
        last = extent - (step < 0)
        start, end = _clamped(start, extent, 0, last), _clamped(end, extent, -(step < 0), last)
        step = max(-_ENDLESS, min(step, _ENDLESS))
        x = x.slice(axis % x.rank, start, maximum(-((start - end) // step), 0), step)
    return x


def _clamped(place: Size, extent: Size, low: int, high: Size) -> Size:
    if isinstance(place, int) and abs(place) >= _ENDLESS and not is_fixed(extent):
        return high if place > 0 else minimum(low, high)
    return minimum(maximum(place + extent * is_positive(-place), low), high)


@converts("Split")
def split(site: Site) -> list[Edge]:
    x, axis = site[0], site.axis()
    extent, count = x.shape[axis], len(site.outputs)
    step = ceil_div(extent, count)
    counts = site.known("split") or [maximum(0, minimum(step, extent - n * step)) for n in range(count)]
    misfit = f"the pieces {counts} do not make up {extent}"
    require_equal(sum(counts), extent, misfit)
    for each in counts:
        require(each, misfit)
    return [x.slice(axis, start, each) for start, each in zip(itertools.accumulate(counts, initial=0), counts)]


@converts("DepthToSpace")
def depth_to_space(site: Site) -> Edge:
    (n, c, h, w), b = site[0].shape, site.attributes["blocksize"]
    if site.attributes.get("mode") == "CRD":
        blocks = site[0].reshape([n, c // b**2, b, b, h, w]).transpose([0, 1, 4, 2, 5, 3])
    else:
        blocks = site[0].reshape([n, b, b, c // b**2, h, w]).transpose([0, 3, 4, 1, 5, 2])
    return blocks.reshape([n, c // b**2, h * b, w * b])


@converts("SpaceToDepth")
def space_to_depth(site: Site) -> Edge:
    (n, c, h, w), b = site[0].shape, site.attributes["blocksize"]
    order = [0, 1, 3, 5, 2, 4] if site.attributes.get("mode") == "CRD" else [0, 3, 5, 1, 2, 4]
    return site[0].reshape([n, c, h // b, b, w // b, b]).transpose(order).reshape([n, c * b**2, h // b, w // b])
