"""A stage's arithmetic, in issue slots: a core does about two plain vector operations a cycle."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from autosched.schedule import tables
from autosched.schedule.analysis import StageAnalysis
from autosched.target.dots import DOTS
from autosched.te import ir
from autosched.te.affine import reads_data

_SLOTS: dict[str, float] = {
    "neg": 0,
    ir.NEEDED: 0,
    "min": 2,
    "max": 2,
    "div": 7,
    "sqrt": 12,
    "exp": 13,
    "log": 22,
    "power": 110,
}
_SLOTS |= dict.fromkeys(("tanh", "erf", "sigmoid"), 15) | dict.fromkeys(("sin", "cos", "floordiv", "mod"), 35)
_SLOTS |= {name: dot.slots - 1 for name, dot in DOTS.items()}  # beside the reduction's own addition
_SATURATING = 5  # two limits, a conversion and two shuffles
_PAIRING = 0.15  # an addition that has a unit of its own
_UNPACKING = 0.5  # a shift or a mask, for which the multipliers need not wait


@dataclass(frozen=True)
class Work:
    """Operations, grouped by the axes on which they depend. A register tile does each once for each distinct value."""

    rates: np.ndarray
    """[group, axis]: new values for a step along the axis."""
    slots: np.ndarray
    """[group]"""

    def in_tile(self, sizes: np.ndarray) -> np.ndarray:
        return np.maximum(sizes[:, None] * self.rates, 1).prod(axis=2) @ self.slots


@lru_cache(maxsize=1024)
def work(analysis: StageAnalysis, in_loop: bool) -> Work:
    root = analysis.reduction if in_loop else analysis.epilogue
    groups: dict[tuple[float, ...], float] = {}
    nodes = list(ir.walk(root)) if root else []
    indexing = {
        each for node in nodes if isinstance(node, ir.Load) for index in node.indices for each in ir.walk(index)
    }
    fused = {node.sources[0] for node in nodes if isinstance(node, ir.Reduce) and node.kind == "add"}
    fused |= {arg for node in nodes if isinstance(node, ir.Op) and node.kind in ("add", "sub") for arg in node.args[:1]}
    fused |= {node.args[-1] for node in fused if isinstance(node, ir.Op) and node.kind == ir.NEEDED}
    products = analysis.pairs * in_loop
    fused |= set(products)
    rates: dict[ir.Expr, dict[ir.Axis, float]] = {}
    for node in nodes:
        own = {node: 1.0} if isinstance(node, ir.Axis) else {}
        for child in node.children:
            own |= {axis: max(rate, own.get(axis, 0)) for axis, rate in rates[child].items()}
        match node:
            case ir.Op(kind="floordiv", args=(_, ir.Const(value=int(k)))) if k > 0:
                own = {axis: rate / k for axis, rate in own.items()}
        rates[node] = own
        if isinstance(node, ir.Reduce):
            slots = _combining(node) * (1 if node in (analysis.reduction, analysis.block) else _density(node, analysis))
        elif not isinstance(node, ir.Op) or node in indexing or _is_free(node, fused):
            continue
        elif analysis.block and node.kind not in DOTS and node in ir.walk(analysis.block):
            slots = _UNPACKING
        elif products and node in products[0].children:
            slots = _PAIRING
        else:
            slots = _slots(node)
        axes = set(own) & (node.free | set(getattr(node, "axes", ())))
        key = tuple(1 if node is analysis.reduction else own[axis] if axis in axes else 0 for axis in analysis.axes)
        groups[key] = groups.get(key, 0) + slots * math.prod(axis.hint for axis in axes - set(analysis.axes))
    return Work(np.array(list(groups)).reshape(len(groups), len(analysis.axes)), np.array(list(groups.values())))


def cost_per_point(analysis: StageAnalysis) -> float:
    return float(work(analysis, False).slots.sum())


def _is_free(node: ir.Op, fused: set[ir.Expr]) -> bool:
    """Index arithmetic, the product in a fused multiply-add, and a padding's choice, which is made by its load."""
    return not reads_data(node.args[0] if node.kind == "select" else node) or (node.kind == "mul" and node in fused)


def _slots(node: ir.Op) -> float:
    cheap = node.kind in ("min", "max") and any(isinstance(arg, ir.Const) for arg in node.args)
    if node.kind == "cast" and node.args[0].dtype.is_float and node.dtype.bits < 32:
        return _SATURATING
    if node.kind in ("floordiv", "mod") and node.dtype.is_integer:
        cheap = isinstance(divisor := node.args[1], ir.Const) and int(divisor.value).bit_count() == 1
    return 1 if cheap else _SLOTS.get(node.kind, 1)


def _density(reduce: ir.Reduce, analysis: StageAnalysis) -> float:
    """The share of a constant table's terms that cost an instruction."""
    transform = tables.transform(reduce, analysis.definition.by_name.__getitem__)
    return tables.operations(transform.matrix) / np.size(transform.matrix) if transform else 0.6


def _combining(reduce: ir.Reduce) -> float:
    if reduce.kind:
        return 1
    return sum(_slots(node) for each in reduce.combine for node in ir.walk(each) if isinstance(node, ir.Op))
