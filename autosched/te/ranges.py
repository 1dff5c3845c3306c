"""Value-range analysis: what an integer expression can be, whatever the data."""

import operator
from collections.abc import Callable
from functools import cache

import numpy as np

from autosched.te import ir
from autosched.te.dtype import BOOL, DType

Range = tuple[int, int]
"""The least value and the greatest."""

_MONOTONIC: dict[str, Callable[[int, int], int]] = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "min": min, "max": max,
}  # fmt: skip


@cache
def limits(dtype: DType) -> Range:
    return (0, 1) if dtype == BOOL else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def is_inside(inner: Range, outer: Range) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def value_range(root: ir.Expr, of_load: Callable[[ir.Load], Range] = lambda load: limits(load.dtype)) -> Range:
    found: dict[ir.Expr, Range] = {}
    for node in (node for node in ir.walk(root) if not node.dtype.is_float):
        own = of_load(node) if isinstance(node, ir.Load) else _of_node(node, found)
        found[node] = own if own and is_inside(own, limits(node.dtype)) else limits(node.dtype)  # It may wrap.
    return found[root]


def _of_node(node: ir.Expr, found: dict[ir.Expr, Range]) -> Range | None:
    match node:
        case ir.Const(value=value):
            return int(value), int(value)
        case ir.Op(kind="cast", args=(a,)):
            return found.get(a)
        case ir.Op(kind="select", args=(_, a, b)):
            ends = [*found[a], *found[b]]
        case ir.Op(kind=kind, args=(a, b)) if kind in _MONOTONIC:
            ends = [_MONOTONIC[kind](x, y) for x in found[a] for y in found[b]]
        case ir.Op(kind="floordiv", args=(a, b)) if found[b][0] > 0:
            ends = [x // y for x in found[a] for y in found[b]]
        case ir.Op(kind="mod", args=(_, b)) if found[b][0] > 0:
            return 0, found[b][1] - 1
        case ir.Op(kind="and", args=args) if masks := [found[each][1] for each in args if found[each][0] >= 0]:
            return 0, min(masks)
        case _:
            return None
    return min(ends), max(ends)
