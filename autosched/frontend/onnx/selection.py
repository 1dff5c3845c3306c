"""Sorting, and the operators whose results have as many elements as the data say."""

import numpy as np

from autosched.frontend.onnx.registry import Site, converts
from autosched.graph.conditions import require, require_equal
from autosched.graph.ir import Edge, constant, filled
from autosched.graph.ops.base import add, mul, sub
from autosched.graph.ops.elementwise import cast, maximum, minimum
from autosched.graph.ops.movement import concat, gather, take
from autosched.graph.ops.ordering import argsort
from autosched.graph.ops.selection import coordinates, selected, unique_rows, unsuppressed
from autosched.graph.trace import extent
from autosched.te import dim
from autosched.te.dtype import BOOL, INT64

_USUAL_K = 100


@converts("TopK")
def top_k(site: Site) -> list[Edge]:
    x, axis = site[0], site.axis()
    count = extent(site.size("k" if "k" in site.attributes else "K"), dim.minimum(x.shape[axis], _USUAL_K))
    require(x.shape[axis] - count, "it asks for more elements than there are")
    places = argsort(x, axis, count, descending=bool(site.attributes.get("largest", 1)))
    return [gather(x, [None if n == axis else n for n in range(x.rank)], [places], places.shape), places]


@converts("NonZero")
def non_zero(site: Site) -> Edge:
    if (x := site[0]).is_known:
        return constant(np.argwhere(x.array).T, INT64)
    found = selected(cast(x, BOOL))
    rows = [each.reshape([1, found.size]) for each in coordinates(found, x.shape)]
    return concat(rows, 0) if rows else filled(0, [0, found.size], INT64)


def _flat_or_along(site: Site) -> tuple[Edge, int]:
    return (site[0], site.axis()) if "axis" in site.attributes else (site[0].reshape([site[0].size]), 0)


@converts("Compress")
def compress(site: Site) -> Edge:
    x, axis = _flat_or_along(site)
    return take(x, constant(np.flatnonzero(site[1].array), INT64) if site[1].is_known else selected(site[1]), axis)


@converts("Unique")
def unique(site: Site) -> list[Edge]:
    x, axis = _flat_or_along(site)
    rows = x.transpose([axis, *(n for n in range(x.rank) if n != axis)])
    found = unique_rows(rows.reshape([rows.shape[0], dim.product(rows.shape[1:])]), site.attributes["sorted"])
    return [take(x, found[0], axis), *found]


@converts("NonMaxSuppression")
def non_max_suppression(site: Site) -> Edge:
    boxes, scores = site[0], site[1]
    for have, want in zip(boxes.shape, [scores.shape[0], scores.shape[2], 4], strict=True):
        require_equal(have, want, "it needs four numbers for each box that has a score")
    a, b, c, d = (boxes.slice(2, n, 1).reshape(boxes.shape[:2]) for n in range(4))
    if site.attributes["center_point_box"]:
        corners = [side(centre, mul(size, 0.5)) for side in (sub, add) for centre, size in ((a, c), (b, d))]
    else:
        corners = [side(*pair) for side in (minimum, maximum) for pair in ((a, c), (b, d))]
    overlap = site.scalar(3) or constant(0, boxes.dtype)
    return unsuppressed(corners, scores, site.size("max_output_boxes_per_class", 0), overlap, site.scalar(4))
