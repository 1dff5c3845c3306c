"""Indices that depend on data, which only a run can check."""

from collections.abc import Mapping
from typing import NamedTuple

from autosched.te import ir
from autosched.te.affine import reads_data, within
from autosched.te.dag import Buffer
from autosched.te.dim import Size
from autosched.te.dtype import BOOL


class DataIndex(NamedTuple):
    load: ir.Load
    dim: int
    extent: Size
    used: ir.Expr
    """Where the load's value is."""


def checked_indices(root: ir.Expr, buffers: Mapping[str, Buffer]) -> list[tuple[ir.Expr, ir.Load]]:
    """For each such index, a condition that holds where it is out of range and its load's value is used."""

    def outside(index: ir.Expr, extent: Size) -> ir.Expr:
        return ir.op("or", ir.op("lt", index, ir.index(0)), ir.op("le", ir.index(extent), index))

    found = data_indices(root, buffers)
    return [(ir.op("and", used, outside(load.indices[dim], extent)), load) for load, dim, extent, used in found]


def data_indices(root: ir.Expr, buffers: Mapping[str, Buffer]) -> list[DataIndex]:
    """Those that may be out of range, the innermost first."""
    risky = [
        (load, dim, extent)
        for load in ir.loads(root)
        for dim, (index, extent) in enumerate(zip(load.indices, buffers[load.buffer].shape, strict=True))
        if reads_data(index) and not within(index, extent)
    ]
    if not risky:
        return []
    always = ir.Const(True, BOOL)
    used: dict[ir.Expr, ir.Expr] = {root: always}
    for node in reversed(ir.walk(root)):  # parents before children
        conditions = [used[node]] * len(node.children)
        if isinstance(node, ir.Op) and node.kind == "select":
            test = node.args[0]
            conditions[1:] = [ir.op("and", used[node], side) for side in (test, ir.op("not", test))]
        for child, condition in zip(node.children, conditions, strict=True):
            before = used.setdefault(child, condition)
            if before is not condition:
                used[child] = always if always in (before, condition) else ir.op("or", before, condition)
    return [DataIndex(load, dim, extent, used[load]) for load, dim, extent in risky]
