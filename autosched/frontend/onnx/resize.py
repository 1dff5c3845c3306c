"""Resize, and Upsample before it: from their many options to the place in the input of each result."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from autosched import te
from autosched.frontend.onnx.registry import Site, converts, normalized
from autosched.frontend.onnx.shape_arithmetic import as_fraction
from autosched.graph.conditions import require
from autosched.graph.ir import Edge, constant
from autosched.graph.ops.base import Concat, Map, add, div, mul, reciprocal
from autosched.graph.ops.elementwise import cast, either, less, maximum, minimum, where
from autosched.graph.ops.resize import interpolate, interpolate_open, pick, pick_open, repeat
from autosched.graph.ops.selection import counted
from autosched.graph.ops.sizes import iota, sizes
from autosched.graph.stages import Expr
from autosched.graph.trace import extent
from autosched.te.dim import Size, exact_quotient, is_fixed, is_positive
from autosched.te.dtype import FLOAT32, FLOAT64, UINT8

_ROUNDINGS: dict[str, Callable[[Any, Any], Any]] = {
    "floor": lambda x, using: using.floor(x),
    "ceil": lambda x, using: using.ceil(x),
    "round_prefer_floor": lambda x, using: using.ceil(x - 0.5),
    "round_prefer_ceil": lambda x, using: using.floor(x + 0.5),
}
"""Using NumPy or `te`."""


_SAMPLE = 4  # inputs, on which a pattern of whole scales shows


class _Axis(NamedTuple):
    """A number is an edge of one float64 where only a run knows it."""

    dim: int
    extent: Size
    size: Size
    scale: Any
    start: Any = 0
    end: Any = 1


@converts("Resize", "Upsample")
def resize(site: Site) -> Edge:
    x, given = site[0], site.attributes
    transform = given.get("coordinate_transformation_mode", "asymmetric")
    result = x if given["mode"] == "nearest" or x.dtype.is_float else cast(x, FLOAT32 if x.dtype == UINT8 else FLOAT64)
    outside = constant(np.zeros([1] * x.rank, bool))
    for axis in _axes(site, transform == "tf_crop_and_resize"):
        if axis.size == axis.extent and (axis.size == 0 or axis[3:] == (1, 0, 1)):
            continue
        is_known = is_fixed(axis.size, axis.extent) and not any(isinstance(each, Edge) for each in axis)
        result, places = (_along_fixed if is_known else _along_open)(result, axis, transform, given)
        if transform == "tf_crop_and_resize":
            beyond = either(less(places, 0), less(axis.extent - 1, places))
            outside = either(outside, beyond.reshape([axis.size, *[1] * (x.rank - 1 - axis.dim)]))
    if not outside.is_known or outside.array.any():
        result = where(outside, given["extrapolation_value"], result)
    if result.dtype != x.dtype:  # Bytes are rounded. Others are cut, so a flat patch must not fall just short.
        result = add(result, 0.5) if x.dtype == UINT8 else mul(result, 1 + 2**-49)
    return cast(result, x.dtype)


def _filter(given: Mapping[str, Any]) -> float | None:
    return given["cubic_coeff_a"] if given["mode"] == "cubic" else None


def _rounding(given: Mapping[str, Any], shrinks: bool) -> Callable[[Any, Any], Any]:
    """Before opset 11 nothing was specified, and this is what runtimes did."""
    return _ROUNDINGS[given.get("nearest_mode", "ceil" if shrinks else "floor")]


def _along_fixed(x: Edge, axis: _Axis, transform: str, given: Mapping[str, Any]) -> tuple[Edge, Edge]:
    """Also gives the places."""
    places = _places(transform, np.arange(int(axis.size), dtype=float), *axis[1:])
    if given["mode"] == "nearest":
        return pick(x, axis.dim, _rounding(given, axis.scale < 1)(places.astype("float32"), np)), constant(places)
    stretch = max(1 / axis.scale, 1) if given.get("antialias") else 1
    return interpolate(x, axis.dim, places, _filter(given), stretch, bool(given.get("exclude_outside"))), constant(
        places
    )


def _along_open(x: Edge, axis: _Axis, transform: str, given: Mapping[str, Any]) -> tuple[Edge, Edge]:
    _, extent, size, scale, *_ = axis
    numbers, index = [_as_edge(each) for each in axis[1:]], iota(size, dtype=FLOAT64)
    places = Map("places", functools.partial(_open_places, transform))(index, *numbers)
    is_whole = isinstance(scale, int | float) and scale % 1 == 0 and size == extent * int(scale)
    if given["mode"] == "nearest" and is_whole and transform not in ("align_corners", "tf_crop_and_resize"):
        sample = _places(transform, np.arange(_SAMPLE * scale), _SAMPLE, _SAMPLE * scale, scale, 0, 1)
        sources = np.clip(_rounding(given, False)(sample.astype("float32"), np), 0, _SAMPLE - 1)
        if np.array_equal(sources, np.arange(len(sample)) // scale):
            return repeat(x, axis.dim, int(scale)), places
    require(extent - is_positive(size), "there is nothing to resize")
    if given["mode"] != "nearest":
        stretch = maximum(reciprocal(numbers[2]), 1) if given.get("antialias") and size != 0 else None
        return interpolate_open(
            x, axis.dim, places, _filter(given), stretch, bool(given.get("exclude_outside"))
        ), places

    def nearest(place: Expr, scale: Expr) -> Expr:
        down, up = (_rounding(given, each)(place.astype(FLOAT32), te) for each in (True, False))
        return up if "nearest_mode" in given else te.if_then_else(scale < 1, down, up)

    return pick_open(x, axis.dim, Map("round", nearest)(places, numbers[2])), places


def _as_edge(number: Any) -> Edge:
    if isinstance(number, Edge):
        return number
    return constant(number, FLOAT64) if is_fixed(number) else sizes([number], FLOAT64).reshape(())


def _open_places(transform: str, index: Expr, extent: Expr, size: Expr, scale: Expr, start: Expr, end: Expr) -> Expr:
    stays = te.all(size == extent, scale == 1, start == 0, end == 1)
    return te.if_then_else(stays, index, _places(transform, index, extent, size, scale, start, end))


def _scaled(size: Size, scale: Any) -> Size:
    if isinstance(scale, Edge):
        return counted(mul(cast(scale, FLOAT32), size), size, "a scale is negative")
    if isinstance(size, int):
        return int(np.float32(scale) * np.float32(size))
    ratio = as_fraction(np.float32(scale))
    return size * ratio.numerator // ratio.denominator


def _scale(size: Size, extent: Size) -> Any:
    if isinstance(size, int) and isinstance(extent, int):
        return size / max(extent, 1)
    times = exact_quotient(size, extent)
    return times if isinstance(times, int) else div(_as_edge(size), maximum(_as_edge(extent), 1))


def _numbers(site: Site, name: str) -> list[Any]:
    if (edge := site.named(name)) is None or edge.is_known:
        return list(map(float, site.known(name, [])))
    if isinstance(edge.source.op, Concat) and edge == edge.source.edge:  # Exporters put ones before the image's scales.
        return [n for x in edge.source.operands for n in _numbers(replace(site, values=[x], input_names=[name]), name)]
    return [cast(edge, FLOAT64).slice(0, n, 1).reshape(()) for n in range(int(edge.size))]


def _axes(site: Site, crops: bool) -> list[_Axis]:
    dims = [normalized(axis, site[0].rank) for axis in site.attributes.get("axes") or range(site[0].rank)]
    olds, policy = [site[0].shape[dim] for dim in dims], site.attributes.get("keep_aspect_ratio_policy", "stretch")
    if news := site.sizes("sizes"):
        news = [extent(new, old) for new, old in zip(news, olds, strict=True)]
        scales = list(map(_scale, news, olds))
    else:
        scales = _numbers(site, "scales")
        news = [_scaled(old, scale) for old, scale in zip(olds, scales, strict=True)]
    if policy != "stretch" and site.sizes("sizes"):
        scale = functools.reduce(minimum if policy == "not_larger" else maximum, map(_as_edge, scales))
        news = [counted(add(mul(scale, old), 0.5), old) for old in olds]
        scales = [scale.array.item() if scale.is_known else scale] * len(dims)
    roi = (_numbers(site, "roi") if crops else None) or [0] * len(dims) + [1] * len(dims)
    return list(map(_Axis, dims, olds, news, scales, roi, roi[len(dims) :]))


def _places(transform: str, index: Any, extent: Any, size: Any, scale: Any, start: Any, end: Any) -> Any:
    """Of NumPy's numbers, or of those of `te`."""
    length, several, gaps = scale * extent, size > 1, size - 1 + (size < 2)
    half = extent * 0 + 0.5  # in the type of the others
    match transform:
        case "asymmetric":
            return index / scale
        case "half_pixel":
            return (index + 0.5) / scale - 0.5
        case "pytorch_half_pixel":
            return ((index + 0.5) / scale - 0.5) * several
        case "half_pixel_symmetric":
            return extent / 2 * (1 - size / length) + (index + 0.5) / scale - 0.5
        case "tf_half_pixel_for_nn":
            return (index + 0.5) / scale
        case "align_corners":
            return index * (extent - 1) / gaps
        case "tf_crop_and_resize":
            return (extent - 1) * (start + (end - start) * (index / gaps + half * (size < 2)))
    raise ValueError(f"there is no coordinate_transformation_mode {transform!r}")
