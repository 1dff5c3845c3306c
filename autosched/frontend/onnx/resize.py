"""Resize, and Upsample before it: from their many options to the place in the input of each result."""

import math
from collections.abc import Callable

import numpy as np

from autosched.frontend.onnx.registry import Site, converts, normalized
from autosched.graph.ir import Edge, constant
from autosched.graph.ops.base import add, mul
from autosched.graph.ops.elementwise import cast, where
from autosched.graph.ops.resize import interpolate, pick
from autosched.te.dtype import FLOAT32, FLOAT64, UINT8

_ROUNDINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
}


@converts("Resize", "Upsample")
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
        places = _places(transform, x.shape[axis], size, scale, start, end)
        if crops:
            beyond = (places < 0) | (places > x.shape[axis] - 1)
            outside = outside | beyond.reshape(-1, *[1] * (x.rank - 1 - axis))
        if nearest:
            # Before opset 11 nothing was specified, and this is what runtimes did.
            rounding = given.get("nearest_mode", "ceil" if scale < 1 else "floor")
            result = pick(result, axis, _ROUNDINGS[rounding](places.astype("float32")))
        else:
            cubic = given["cubic_coeff_a"] if given["mode"] == "cubic" else None
            stretch = max(1 / scale, 1) if given.get("antialias") else 1
            result = interpolate(result, axis, places, cubic, stretch, bool(given.get("exclude_outside")))
    if outside.any():
        result = where(constant(outside), given["extrapolation_value"], result)
    if result.dtype != x.dtype:  # Bytes are rounded. Others are cut, so a flat patch must not fall just short.
        result = add(result, 0.5) if x.dtype == UINT8 else mul(result, 1 + 2**-49)
    return cast(result, x.dtype)


def _sizes(site: Site, axes: list[int]) -> list[tuple[float, int]]:
    """The scale and the new extent of each axis."""
    extents = [site[0].shape[axis] for axis in axes]
    if not (sizes := site.known("sizes")):
        scales = site.known("scales", [])
        return [(scale, int(np.float32(scale) * np.float32(n))) for scale, n in zip(scales, extents, strict=True)]
    scales = [size / max(extent, 1) for size, extent in zip(sizes, extents, strict=True)]
    policy = site.attributes.get("keep_aspect_ratio_policy", "stretch")
    if policy == "stretch":
        return list(zip(scales, sizes, strict=True))
    scale = min(scales) if policy == "not_larger" else max(scales)
    return [(scale, math.floor(scale * extent + 0.5)) for extent in extents]


def _places(transform: str, extent: int, size: int, scale: float, start: float, end: float) -> np.ndarray:
    index, length = np.arange(size, dtype=float), scale * extent
    match transform:
        case "asymmetric":
            return index / scale
        case "half_pixel":
            return (index + 0.5) / scale - 0.5
        case "pytorch_half_pixel":
            return (index + 0.5) / scale - 0.5 if size > 1 else index
        case "half_pixel_symmetric":
            return extent / 2 * (1 - size / length) + (index + 0.5) / scale - 0.5
        case "tf_half_pixel_for_nn":
            return (index + 0.5) / scale
        case "align_corners":
            return index * (extent - 1) / (size - 1) if size > 1 else index
        case "tf_crop_and_resize":
            return (extent - 1) * (start + (end - start) * (index / (size - 1) if size > 1 else index + 0.5))
    raise ValueError(f"there is no coordinate_transformation_mode {transform!r}")
