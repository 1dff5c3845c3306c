"""Indices that depend on data, which only a run can check."""

from collections.abc import Mapping

from autosched.te import ir
from autosched.te.affine import reads_data, within
from autosched.te.dag import Buffer
from autosched.te.dtype import BOOL


def checked_indices(root: ir.Expr, buffers: Mapping[str, Buffer]) -> list[tuple[ir.Expr, ir.Load]]:
    """For each such index, a condition that holds where it is out of range and its load's value is used."""
    nodes = list(ir.walk(root))
    risky = {
        load: unsafe
        for load in nodes
        if isinstance(load, ir.Load)
        and (
            unsafe := [
                (index, extent)
                for index, extent in zip(load.indices, buffers[load.buffer].shape, strict=True)
                if reads_data(index) and not within(index, extent)
            ]
        )
    }
    if not risky:
        return []
    always = ir.Const(True, BOOL)
    used: dict[ir.Expr, ir.Expr] = {root: always}
    for node in reversed(nodes):  # parents before children
        conditions = [used[node]] * len(node.children)
        if isinstance(node, ir.Op) and node.kind == "select":
            test = node.args[0]
            conditions[1:] = [ir.op("and", used[node], side) for side in (test, ir.op("not", test))]
        for child, condition in zip(node.children, conditions, strict=True):
            before = used.setdefault(child, condition)
            if before is not condition:
                used[child] = always if always in (before, condition) else ir.op("or", before, condition)
    return [
        (ir.op("and", used[load], ir.op("or", ir.op("lt", index, ir.index(0)), ir.op("le", ir.index(n), index))), load)
        for load, unsafe in risky.items()
        for index, n in unsafe
    ]
