"""Operators that read an image between its pixels."""

import functools
from collections.abc import Sequence

import numpy as np

from autosched import te
from autosched.frontend.errors import Unsupported
from autosched.frontend.onnx.layers import windows_of
from autosched.frontend.onnx.registry import Site, converts, expands
from autosched.graph.conditions import require_equal
from autosched.graph.ir import Edge, constant
from autosched.graph.ops.base import Map, add, div, mul, sub
from autosched.graph.ops.elementwise import both, cast, less, less_equal, maximum, minimum, where
from autosched.graph.ops.movement import gather
from autosched.graph.ops.products import einsum
from autosched.graph.ops.reductions import reduce
from autosched.graph.ops.selection import counted
from autosched.graph.ops.sizes import iota
from autosched.graph.stages import Expr
from autosched.te.dim import product
from autosched.te.dtype import INT64

expands("AffineGrid")

_FAR = float(1 << 30)  # outside any image, and still exact as an integer
_CUBIC = -0.75


def _cubic(distance: Expr) -> Expr:
    x = te.abs(distance)
    near, far = ((_CUBIC + 2) * x - (_CUBIC + 3)) * x * x + 1, (((x - 5) * x + 8) * x - 4) * _CUBIC
    return te.if_then_else(x <= 1, near, far)


_FILTERS = {"linear": (2, Map("weight", lambda distance: 1 - te.abs(distance))), "cubic": (4, Map("weight", _cubic))}
_floor, _nearest = (Map(f.__name__, lambda x, f=f: f(te.min(te.max(x, -_FAR), _FAR))) for f in (te.floor, te.round))
_ceil = Map("ceil", te.ceil)
_clamped = Map("clamp", lambda at, n: te.min(te.max(at, 0), n - 1))
_EDGES = {
    "zeros": _clamped,
    "border": _clamped,
    "mirror": Map("reflect", lambda at, n: n - 1 - te.abs(at % (2 * n - 2) - (n - 1))),
    "reflection": Map("reflect", lambda at, n: te.min(at % (2 * n), 2 * n - 1 - at % (2 * n))),
}


def _taps(
    x: Edge, along: Sequence[int | None], fixed: Sequence[Edge], places: Sequence[Edge], mode: str, edge: str
) -> Edge:
    """`x` around the places, times the filter's weights. One more dimension for each of the image's holds the taps.

    The image's dimensions are the last of `x`. Its others run `along` the result's, or are indexed by `fixed`.
    """
    count, indices, factors, tests = len(places), [], [], []
    for n, (place, extent) in enumerate(zip(places, x.shape[-count:], strict=True)):
        place = place.reshape([*place.shape, *[1] * count])
        at = _nearest(place)
        if mode != "nearest":
            width, weight = _FILTERS[mode]
            at = add(
                _floor(place),
                constant(np.arange(width) + 1 - width // 2, x.dtype).reshape([width, *[1] * (count - 1 - n)]),
            )
            factors.append(weight(sub(place, at)))
        indices.append(_EDGES[edge](at := cast(at, INT64), extent))
        tests += [less_equal(0, at), less_equal(at, extent - 1)] * (edge == "zeros")
    indices = [*(each.reshape([*each.shape, *[1] * count]) for each in fixed), *indices]
    shape = list(functools.reduce(add, indices).shape)
    for extent, axis in zip(x.shape, along):
        if axis is not None:
            shape[axis] = extent
    values = gather(x, [*along, *[None] * count], indices, shape)
    values = mul(values, functools.reduce(mul, factors)) if factors else values
    return where(functools.reduce(both, tests), values, 0) if tests else values


def _summed(taps: Edge, count: int) -> Edge:
    return reduce("sum", taps, range(taps.rank - count, taps.rank)).reshape(taps.shape[:-count])


@converts("GridSample")
def grid_sample(site: Site) -> Edge:
    x, grid, settings = site[0], cast(site[1], site[0].dtype), site.attributes
    if not x.dtype.is_float:
        raise Unsupported("its input is not of floats")
    aligned, count, places = settings["align_corners"], x.rank - 2, []
    require_equal(grid.shape[-1], count, "the grid needs a coordinate for each dimension of the image")
    for n, extent in enumerate(x.shape[2:]):
        shifted = add(grid.slice(count + 1, count - 1 - n, 1).reshape([x.shape[0], 1, *grid.shape[1:-1]]), 1)
        places.append(mul(div(shifted, 2), extent - 1) if aligned else div(sub(mul(shifted, extent), 1), 2))
    edge = "mirror" if aligned and settings["padding_mode"] == "reflection" else settings["padding_mode"]
    return _summed(_taps(x, [0, 1], [], places, settings["mode"].removeprefix("bi"), edge), count)


@converts("RoiAlign")
def roi_align(site: Site) -> Edge:
    """Where each box has its own number of samples, all get the largest, and those too many are masked."""
    x, boxes, settings = site[0], site[1], site.attributes
    is_shifted, count = settings.get("coordinate_transformation_mode") == "half_pixel", boxes.shape[0]
    places, tests, samples, grids = [], [], [], []
    for n, bins in enumerate((settings["output_height"], settings["output_width"])):  # [box, channel, *bins, *samples]
        start, end = (
            sub(mul(boxes.slice(1, k - n, 1), settings["spatial_scale"]), 0.5 * is_shifted).reshape([count, *[1] * 5])
            for k in (1, 3)
        )
        size = div(sub(end, start) if is_shifted else maximum(sub(end, start), 1), bins)
        grid, most = constant(settings["sampling_ratio"], x.dtype), settings["sampling_ratio"]
        if most < 1:
            most = counted(maximum(reduce("max", grid := _ceil(size), [0]), 1), 2)
        sample = iota(most, dtype=x.dtype).reshape([most, *[1] * (1 - n)])
        steps = add(iota(bins, dtype=x.dtype).reshape([bins, *[1] * (3 - n)]), div(add(sample, 0.5), maximum(grid, 1)))
        place = add(start, mul(steps, size))
        tests += [less_equal(-1, place), less_equal(place, x.shape[2 + n])]
        places.append(minimum(maximum(place, 0), x.shape[2 + n] - 1))
        samples.append(less(sample, maximum(grid, 1)))
        tests.append(less(sample, grid))
        grids.append(maximum(grid, 1))
    taps = _taps(x, [None, 1], [site[2].reshape([count, *[1] * 5])], places, "linear", "border")
    inside, shape = functools.reduce(both, tests), list(taps.shape[:4])
    if settings["mode"] == "max":  # of the weighted pixels, as the specification's reference has it
        largest = where(inside, reduce("max", taps, [6, 7]).reshape(taps.shape[:6]), 0)
        return reduce("max", where(both(*samples), largest, -np.inf), [4, 5]).reshape(shape)
    total = reduce("sum", where(inside, _summed(taps, 2), 0), [4, 5])
    return div(total, mul(*grids)).reshape(shape)


@converts("DeformConv")
def deformable_convolution(site: Site) -> Edge:
    """The samples are laid out as [batch, offset group, channel, *kernel, *result], and a product follows."""
    x, weights, groups, shifts = site[0], site[1], site.attributes["group"], site.attributes["offset_group"]
    (batch, channels, *space), (filters, width, *kernel) = x.shape, weights.shape
    windows, rank = windows_of(site, kernel), len(space)
    counts = [each.count(extent) for each, extent in zip(windows, space, strict=True)]
    offsets, places = site[2].reshape([batch, shifts, 1, *kernel, rank, *counts]), []
    for n, each in enumerate(windows):
        taps = iota(each.size, -each.before, each.dilation, x.dtype).reshape([each.size, *[1] * (2 * rank - 1 - n)])
        starts = iota(counts[n], 0, each.stride, x.dtype).reshape([counts[n], *[1] * (rank - 1 - n)])
        places.append(
            add(add(taps, starts), offsets.slice(3 + rank, n, 1).reshape([batch, shifts, 1, *kernel, *counts]))
        )
    grouped = x.reshape([batch, shifts, channels // shifts, *space])
    samples = _summed(_taps(grouped, [0, 1, 2], [], places, "linear", "zeros"), rank)
    samples = mul(samples, site[4].reshape(places[0].shape)) if site.optional(4) else samples
    terms = width * product(kernel)
    operands = (
        samples.reshape([batch, groups, terms, product(counts)]),
        weights.reshape([groups, filters // groups, terms]),
    )
    result = einsum(list(zip(operands, ("ngkp", "gok"))), "ngop").reshape([batch, filters, *counts])
    return add(result, site[3].reshape([filters, *[1] * rank])) if site.optional(3) else result
