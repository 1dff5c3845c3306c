"""Resize, and Upsample before it: from their many options to the place in the input of each result."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autosched import te
from autosched.frontend.onnx.registry import Site, converts, normalized
from autosched.frontend.onnx.shape_arithmetic import as_fraction
from autosched.graph.conditions import require
from autosched.graph.ir import Edge, constant
from autosched.graph.ops.base import Map, add, mul
from autosched.graph.ops.elementwise import cast, where
from autosched.graph.ops.resize import interpolate, interpolate_open, pick, pick_open, repeat
from autosched.graph.ops.sizes import Formula
from autosched.graph.stages import Expr
from autosched.te.dim import OpenSize, Size, exact_quotient, is_fixed, is_positive
from autosched.te.dtype import FLOAT32, FLOAT64, UINT8
from autosched.te.tensor import value_of

_ROUNDINGS: dict[str, Callable[[Any, Any], Any]] = {
    "floor": lambda x, using: using.floor(x),
    "ceil": lambda x, using: using.ceil(x),
    "round_prefer_floor": lambda x, using: using.ceil(x - 0.5),
    "round_prefer_ceil": lambda x, using: using.floor(x + 0.5),
}
"""Using NumPy or `te`."""


_SAMPLE = 4  # inputs, on which a pattern of whole scales shows


@converts("Resize", "Upsample", limits="along an open dimension: no cropping, antialiasing or `exclude_outside`")
def resize(site: Site) -> Edge:
    x, given = site[0], site.attributes
    axes = [normalized(axis, x.rank) for axis in given.get("axes") or range(x.rank)]
    transform = given.get("coordinate_transformation_mode", "asymmetric")
    crops = transform == "tf_crop_and_resize"
    roi = (site.known("roi") if crops else None) or [0] * len(axes) + [1] * len(axes)
    nearest = given["mode"] == "nearest"
    result = x if nearest or x.dtype.is_float else cast(x, FLOAT32 if x.dtype == UINT8 else FLOAT64)
    outside = np.zeros([1] * x.rank, bool)
    for axis, (scale, size), start, end in zip(axes, _sizes(site, axes), roi, roi[len(axes) :], strict=False):
        if size == x.shape[axis] and (size == 0 or (scale, start, end) == (1, 0, 1)):
            continue
        # Before opset 11 nothing was specified, and this is what runtimes did.
        rounding = given.get("nearest_mode", "ceil" if scale and scale < 1 else "floor")
        cubic = given["cubic_coeff_a"] if given["mode"] == "cubic" else None
        if scale is None or not is_fixed(size, x.shape[axis]):
            if crops or given.get("antialias") or given.get("exclude_outside"):
                raise OpenSize(x.shape[axis] if is_fixed(size) else size)
            result = _along_open(result, axis, size, scale, transform, rounding if nearest else None, cubic)
            continue
        places = _places(transform, np.arange(int(size), dtype=float), x.shape[axis], size, scale, start, end)
        if crops:
            beyond = (places < 0) | (places > x.shape[axis] - 1)
            outside = outside | beyond.reshape(-1, *[1] * (x.rank - 1 - axis))
        if nearest:
            result = pick(result, axis, _ROUNDINGS[rounding](places.astype("float32"), np))
        else:
            stretch = max(1 / scale, 1) if given.get("antialias") else 1
            result = interpolate(result, axis, places, cubic, stretch, bool(given.get("exclude_outside")))
    if outside.any():
        result = where(constant(outside), given["extrapolation_value"], result)
    if result.dtype != x.dtype:  # Bytes are rounded. Others are cut, so a flat patch must not fall just short.
        result = add(result, 0.5) if x.dtype == UINT8 else mul(result, 1 + 2**-49)
    return cast(result, x.dtype)


def _along_open(
    x: Edge, axis: int, size: Size, scale: float | None, transform: str, rounding: str | None, cubic: float | None
) -> Edge:
    extent = x.shape[axis]
    if rounding and scale and scale % 1 == 0 and size == extent * int(scale) and transform != "align_corners":
        sample = _places(transform, np.arange(_SAMPLE * scale), _SAMPLE, _SAMPLE * scale, scale, 0, 1)
        sources = np.clip(_ROUNDINGS[rounding](sample.astype("float32"), np), 0, _SAMPLE - 1)
        if np.array_equal(sources, np.arange(len(sample)) // scale):
            return repeat(x, axis, int(scale))
    require(extent - is_positive(size), "there is nothing to resize")
    places = Formula("places", _open_places, (transform, extent, size, scale), FLOAT64).over(size)
    if rounding is None:
        return interpolate_open(x, axis, places, cubic)
    return pick_open(x, axis, Map("round", lambda place: _ROUNDINGS[rounding](place.astype(FLOAT32), te))(places))


def _open_places(transform: str, extent: Size, size: Size, scale: float | None, at: Expr) -> Expr:
    old, new = (value_of(each).astype(FLOAT64) for each in (extent, size))
    return _places(transform, at.astype(FLOAT64), old, new, scale or new / old, 0, 1)


def _scaled(extent: Size, scale: float) -> Size:
    if isinstance(extent, int):
        return int(np.float32(scale) * np.float32(extent))
    ratio = as_fraction(np.float32(scale))
    return extent * ratio.numerator // ratio.denominator


def _scale(size: Size, extent: Size) -> float | None:
    if isinstance(size, int) and isinstance(extent, int):
        return size / max(extent, 1)
    return times if isinstance(times := exact_quotient(size, extent), int) else None


def _sizes(site: Site, axes: list[int]) -> list[tuple[float | None, Size]]:
    """The scale of each axis, unless only a run knows it, and its new extent."""
    extents = [site[0].shape[axis] for axis in axes]
    if not (sizes := site.known("sizes")):
        scales = site.known("scales", [])
        return [(float(scale), _scaled(n, scale)) for scale, n in zip(scales, extents, strict=True)]
    policy = site.attributes.get("keep_aspect_ratio_policy", "stretch")
    if policy == "stretch":
        return [(_scale(size, extent), size) for size, extent in zip(sizes, extents, strict=True)]
    scales = [int(size) / max(int(extent), 1) for size, extent in zip(sizes, extents, strict=True)]
    scale = min(scales) if policy == "not_larger" else max(scales)
    return [(scale, math.floor(scale * int(extent) + 0.5)) for extent in extents]


def _places(transform: str, index: Any, extent: Any, size: Any, scale: Any, start: float, end: float) -> Any:
    """Of NumPy's numbers, or of those of `te`."""
    length, several, gaps = scale * extent, size > 1, size - 1 + (size < 2)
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
            return (extent - 1) * (start + (end - start) * (index / (size - 1) if size > 1 else index + 0.5))
    raise ValueError(f"there is no coordinate_transformation_mode {transform!r}")
