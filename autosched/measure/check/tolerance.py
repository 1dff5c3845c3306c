"""Whether an output is right. Errors are judged against its largest element, as rounding errors scale with that."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from autosched.te import ir
from autosched.te.definition import Definition
from autosched.te.dtype import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, DType

_BASE = {FLOAT32: 5e-5, FLOAT64: 1e-9}
_LAST_PLACE = {FLOAT16: 2**-10, BFLOAT16: 2**-7}
_VARIANT_FACTOR = 10
"""A variant such as Winograd F(6,3) trades accuracy for speed."""
_NOISE_FACTOR = 4
_BLOCK = 1 << 15  # Elements compared at a time: the differences stay in the cache.


@dataclass(frozen=True, slots=True)
class Tolerance:
    relative: float
    """The error allowed, as a share of the largest expected value."""
    has_jumps: bool
    """A rounded value is compared or made an integer, so a rare element may land on the other side."""

    @staticmethod
    def of(definition: Definition, *, variant: bool = False) -> Tolerance:
        nodes = [node for stage in definition.stages for node in ir.walk(stage.body)]
        dtype = FLOAT32 if any(node.dtype == FLOAT32 for node in nodes) else FLOAT64
        halves = [node.dtype for node in nodes if node.dtype.is_half and _rounds_a_result(node, definition)]
        terms = max((node.size for node in nodes if isinstance(node, ir.Reduce) and _rounds(node)), default=0)
        # Summed one by one, errors add up as a random walk; and once the terms near the sum's last place, as a bias.
        unit = float(np.finfo(dtype).eps) / 2
        summing = min(4 * math.sqrt(terms) * unit + (terms * unit) ** 2 / 4, 0.05)
        exact = {arg.name for arg in definition.args if arg.role != "output"}
        base = _BASE[dtype] * (_VARIANT_FACTOR if variant else 1)
        base += max((_LAST_PLACE[each] for each in halves), default=0)  # It may round the other way.
        return Tolerance(base + summing, any(_jumps(node, exact) for node in nodes))

    def allowed(self, dtype: np.dtype, scale: float) -> float:
        """The largest difference that needs no closer look."""
        return self.relative * scale + (float(np.finfo(dtype).tiny) if dtype.kind == "f" else 0)

    def fault(
        self, actual: np.ndarray, expected: np.ndarray, scale: float, noise: np.ndarray | None = None
    ) -> str | None:
        """What is wrong with `actual`, if anything. `scale` is `largest(expected)`.

        `noise` is how far rounding was seen to move each element. Where elements jump, only its count carries over.
        """
        actual, expected = widened(actual), widened(expected)
        allowed, jumped = self.allowed(expected.dtype, scale), 0
        if noise is not None and self.has_jumps:
            jumped = int(np.count_nonzero(noise > allowed * (expected.dtype.kind == "f")))
        elif noise is not None:
            allowed += _NOISE_FACTOR * float(noise.max())
        with np.errstate(all="ignore"):
            if expected.dtype.kind != "f":
                wrong, unwritten = actual != expected, False
            elif _is_within(actual, expected, allowed):
                return None
            else:
                same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
                wrong = ~(same | (np.abs(actual - expected) <= allowed))
                unwritten = bool((wrong & np.isnan(actual)).any())
        count = np.count_nonzero(wrong)
        excused = math.ceil(expected.size / 10_000) if self.has_jumps and expected.size > 250 and not unwritten else 0
        if count <= excused + jumped * (not unwritten):
            return None
        first = np.unravel_index(np.argmax(wrong), expected.shape)
        return (
            f"{count:,} of {expected.size:,} elements are wrong: at {[int(i) for i in first]} is {actual[first]!s}, "
            f"not {expected[first]!s}"
        )


def widened(values: np.ndarray) -> np.ndarray:
    """Half floats as float32, which NumPy knows better."""
    return values.astype(FLOAT32) if DType(values.dtype.name).is_half else values


def largest(values: np.ndarray) -> float:
    """The largest finite magnitude."""
    magnitudes = np.abs(values if values.dtype.kind == "f" else values.astype(np.float64))
    return float(np.max(magnitudes, initial=0, where=np.isfinite(magnitudes)))


def _is_within(actual: np.ndarray, expected: np.ndarray, allowed: float) -> bool:
    ours, theirs = actual.reshape(-1), expected.reshape(-1)
    for start in range(0, len(ours), _BLOCK):
        difference = ours[start : start + _BLOCK] - theirs[start : start + _BLOCK]
        if not np.abs(difference, out=difference).max() <= allowed:
            return False
    return True


def _rounds(reduction: ir.Reduce) -> bool:
    return reduction.dtype.is_float and reduction.kind not in ("min", "max")


def _rounds_a_result(node: ir.Expr, definition: Definition) -> bool:
    """Whether it casts something other than an argument, and so a value that schedules may differ in."""
    match node:
        case ir.Op(kind="cast", args=(source,)):
            return not isinstance(source, ir.Load) or source.buffer in definition.positions
    return False


def _jumps(node: ir.Expr, exact: set[str]) -> bool:
    if isinstance(node, ir.Sweep) and node.kind == "sort":
        node = ir.op("lt", *node.reduction.sources * 2)
    given = (isinstance(arg, ir.Const) or (isinstance(arg, ir.Load) and arg.buffer in exact) for arg in node.children)
    return ir.jumps(node) and not all(given)
