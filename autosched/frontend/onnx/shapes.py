"""Operators that make constants and sizes, or only change how a tensor is looked at."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from autosched import te
from autosched.frontend.errors import Unsupported
from autosched.frontend.onnx.axes import by_dimension, chosen, equals, flags_of, with_ones, without
from autosched.frontend.onnx.registry import Site, converts, expands, normalized
from autosched.frontend.onnx.shape_arithmetic import known_sizes
from autosched.frontend.onnx.types import dtype_of, supported
from autosched.graph.broadcast import broadcast_shape
from autosched.graph.conditions import distance, require, require_equal
from autosched.graph.fold import checked_shape
from autosched.graph.ir import Edge, constant, filled
from autosched.graph.ops import elementwise
from autosched.graph.ops.base import Map, add, mul, sub
from autosched.graph.ops.elementwise import cast, equal, floor_divide, where
from autosched.graph.ops.movement import take
from autosched.graph.ops.selection import counted
from autosched.graph.ops.sizes import iota, sizes
from autosched.graph.trace import bound, extent, is_read
from autosched.runtime.network.control import FARTHEST
from autosched.te.dim import Size, ceil_div, clamped, is_fixed, is_positive, maximum, minimum, product
from autosched.te.dtype import FLOAT32, INT64, DType

expands("CenterCropPad")

_steps = Map("steps", lambda start, limit, delta: te.ceil((limit - start) / delta))
_ENDLESS = (1 << 31) - 1  # Exporters write this, or more, for "to the end".


def _extents(site: Site, name: str, guess: Size | None = None) -> list[Size]:
    """Of those that depend on the data, the last is taken to be the long one."""
    given = site.sizes(name)
    return [
        extent(n, 1 if is_read(*given[dim + 1 :]) else guess, f"a dimension{f' of {n}' * (not is_read(n))} is negative")
        for dim, n in enumerate(given)
    ]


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
    dtype, known = site[0].dtype, [x.array if x.is_known else known_sizes(x) for x in site.all]
    if any(each is None for each in known):
        return _range_of_data(*(each.reshape(()) for each in site.all))
    start, limit, delta = map(site.number, ("start", "limit", "delta"))
    if not is_fixed(delta) or (
        not is_fixed(start, limit) and any(is_fixed(n) and n % 1 for n in (start, limit, delta))
    ):
        return _range_of_data(*(each.reshape(()) for each in site.all))
    if not delta:
        raise ValueError("its step is zero")
    if not is_fixed(start, limit):
        start, limit = (int(each) if is_fixed(each) else each for each in (start, limit))
        return iota(maximum(-((start - limit) // int(delta)), 0), start, int(delta), dtype)
    if isinstance(delta, int):  # The distance need not fit the type. A product below may wrap, but its sum wraps back.
        count = -((start - limit) // delta)
    else:
        count = math.ceil(np.array(limit - start, site[0].dtype) / np.array(delta, site[0].dtype))
    return constant(start + delta * np.arange(*checked_shape([max(count, 0)])), site[0].dtype)


def _range_of_data(start: Edge, limit: Edge, delta: Edge) -> Edge:
    if start.dtype.is_float:
        count = cast(_steps(start, limit, delta), INT64)
    else:
        count = sub(0, floor_divide(sub(cast(start, INT64), cast(limit, INT64)), cast(delta, INT64)))
    size = counted(where(equal(delta, 0), -1, elementwise.maximum(count, 0)), reason="its step is zero")
    if start.is_known and delta.is_known and (start.array.item(), delta.array.item()) == (0, 1):
        return iota(size, dtype=start.dtype)
    return add(start, mul(iota(size, dtype=start.dtype), delta))


@converts("EyeLike")
def eye_like(site: Site) -> Edge:
    dtype = dtype_of(site.attributes["dtype"]) if "dtype" in site.attributes else site[0].dtype
    rows, columns = checked_shape(site[0].shape)
    return constant(np.eye(rows, columns, site.attributes["k"]), supported(dtype))


@converts("Shape", narrow=True)
def shape_of(site: Site) -> Edge:
    return sizes(site[0].shape[site.attributes.get("start", 0) : site.attributes.get("end")])


@converts("Size", narrow=True)
def size_of(site: Site) -> Edge:
    return sizes([site[0].size]).reshape(())


@converts("Reshape")
def reshape(site: Site) -> Edge:
    x, shape = site[0], site.sizes("shape")
    if not site.attributes.get("allowzero"):
        own = [*x.shape, *[0] * len(shape)]
        shape = [n + own[dim] * equals(n, 0) if is_read(n) else n or x.shape[dim] for dim, n in enumerate(shape)]
    if is_read(*shape):
        lacks = [equals(n, -1) if is_read(n) else int(n == -1) for n in shape]
        rest = x.size // product(bound(n + 2 * flag, 1) for n, flag in zip(shape, lacks))
        guesses = [1] * (len(shape) - 1) + [x.size]
        return x.reshape([bound(chosen(flag, rest, n), usual) for n, flag, usual in zip(shape, lacks, guesses)])
    if shape.count(-1) == 1:
        shape[shape.index(-1)] = x.size // -product(shape)
    return x.reshape(list(map(clamped, shape)))


@converts("Flatten")
def flatten(site: Site) -> Edge:
    x, axis = site[0], site.attributes["axis"]
    return x.reshape([product(x.shape[:axis]), product(x.shape[axis:])])


@converts("Squeeze")
def squeeze(site: Site) -> Edge:
    x, axes = site[0], site.sizes("axes")
    if axes is None:
        axes = [dim for dim in range(x.rank) if x.shape[dim] == 1]
        for size in (each for each in x.shape if not is_fixed(each)):
            require(distance(size, 1) - 1, f"a dimension of {size} = 1 would be squeezed, and change the rank")
    return x.reshape(without(x.shape, flags_of(axes, x.rank), len(axes)))


@converts("Unsqueeze")
def unsqueeze(site: Site) -> Edge:
    x, axes = site[0], site.sizes("axes")
    return x.reshape(with_ones(x.shape, flags_of(axes, x.rank + len(axes))))


@converts("Transpose")
def transpose(site: Site) -> Edge:
    x = site[0]
    permutation = site.attributes.get("perm", range(x.rank)[::-1])
    if sorted(permutation) != list(range(x.rank)):
        raise ValueError(f"{permutation} is not a permutation of the axes")
    return x.transpose(permutation)


@converts("Expand")
def expand(site: Site) -> Edge:
    shape = broadcast_shape([site[0]], wanted := _extents(site, "shape"))
    for have, want in zip(wanted[::-1], shape[::-1]):
        require(-minimum(distance(have, want), distance(have, 1)), f"cannot expand {list(site[0].shape)} to {wanted}")
    return site[0].broadcast(shape)


@converts("Tile")
def tile(site: Site) -> Edge:
    pairs = list(zip(_extents(site, "repeats", 2), site[0].shape, strict=True))
    spaced = site[0].reshape([n for _, size in pairs for n in (1, size)])
    return spaced.broadcast([n for pair in pairs for n in pair]).reshape([count * size for count, size in pairs])


@converts("Slice")
def strided_slice(site: Site) -> Edge:
    x, starts, ends = site[0], site.sizes("starts"), site.sizes("ends")
    axes, steps = site.sizes("axes", range(len(starts))), site.sizes("steps", [1] * len(starts))
    if not is_fixed(*axes):
        ways = (starts, 0), (ends, FARTHEST), (steps, 1)
        starts, ends, steps = (by_dimension(axes, values, x.rank, default) for values, default in ways)
        axes = range(x.rank)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        size, is_back = x.shape[axis := normalized(axis, x.rank)], is_positive(-step)
        require(distance(step, 0) - 1, "its step is zero")
        # Unlike Python, ONNX clamps a start that lies before the first element also when it steps backwards.
        start, end = _clamped(start, size, 0, size - is_back), _clamped(end, size, -is_back, size - is_back)
        step = max(-_ENDLESS, min(step, _ENDLESS)) if is_fixed(step) else step
        count, start = (
            bound(maximum(-((start - end) // step), 0), size),
            bound(maximum(start, 0), 0) if is_read(start) else start,
        )
        if is_fixed(step):
            x = x.slice(axis, start, count, step)
        else:
            x = take(x, add(mul(iota(count), bound(maximum(step + size, 0), size) - size), start), axis)
    return x


def _clamped(place: Size, size: Size, low: Size, high: Size) -> Size:
    if isinstance(place, int) and abs(place) >= _ENDLESS and not is_fixed(size):
        return high if place > 0 else minimum(low, high)
    return minimum(maximum(place + size * is_positive(-place), low), high)


@converts("Split")
def split(site: Site) -> list[Edge]:
    x, axis = site[0], site.axis()
    size, count = x.shape[axis], len(site.outputs)
    step = ceil_div(size, count)
    return pieces(x, axis, site.sizes("split") or [maximum(0, minimum(step, size - n * step)) for n in range(count)])


def pieces(x: Edge, axis: int, counts: Sequence[Size]) -> list[Edge]:
    size = x.shape[axis]
    misfit = f"the pieces {'' if is_read(*counts) else f'{counts} '}do not make up {size}"
    require_equal(sum(counts), size, misfit)
    counts = [extent(each, ceil_div(size, len(counts)), misfit) for each in counts]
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
