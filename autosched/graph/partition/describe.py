"""A task's name, for people. Nothing depends on it."""

import itertools

from autosched.graph.ir import Kind, Node, times
from autosched.graph.ops.base import Contract, Product, is_shifted_exp
from autosched.graph.partition.fusion import Group
from autosched.te.dim import hint
from autosched.te.dtype import FLOAT32

_IDIOMS = {
    "softmax": {"max", "sub", "exp", "sum"},
    "layer norm": {"sum", "sub", "square", "sqrt"},
    "RMS norm": {"sum", "square", "sqrt"},
    "gelu": {"erf", "add", "mul"},
    "tanh gelu": {"cube", "tanh", "add", "mul"},
    "silu": {"sigmoid", "mul"},
    "mean": {"sum", "div"},
    "quantize": {"cast", "mul", "quantize"},
}
_ARITHMETIC = {"add", "mul", "div", "reciprocal", "isnan", "where"}


def describe(group: Group) -> str:
    starts = [n for n, node in enumerate(group) if node.op.kind is Kind.HEAVY]
    if not starts:
        return _light(group)
    layers = [group[n] for n in starts]
    if len(layers) == 2 and all(isinstance(each.op, Contract) for each in layers) and any(map(is_shifted_exp, group)):
        return f"attention {times(layers[0].shape)} → {times(layers[1].shape)}"
    parts = [_layer(group[start], group[start + 1 : end]) for start, end in itertools.pairwise([*starts, len(group)])]
    before = group[: starts[0]]
    return " → ".join([_light(before), *parts] if before else parts)


def _names(nodes: Group) -> list[str]:
    names = list(dict.fromkeys(node.op.name for node in nodes))
    for idiom, parts in _IDIOMS.items():
        if parts <= set(names):
            names = [*(name for name in names if name not in parts | _ARITHMETIC), idiom]
            break
    return names if len(names) <= 3 else [*names[:2], "…"]


def _layer(anchor: Node, epilogue: Group) -> str:
    weights = anchor.operands[1].dtype if isinstance(anchor.op, Product) and anchor.operands[2:] else FLOAT32
    narrow = f"{weights} " * (weights.bits < 32)
    return " +".join([narrow + anchor.op.describe(anchor), *_names(epilogue)])


def _light(group: Group) -> str:
    largest = max((each for node in group for each in (node.edge, *node.operands[:1])), key=lambda x: hint(x.size))
    shape = group[-1].shape if any(node.op.kind is Kind.LOOKUP for node in group) else largest.shape
    return f"{', '.join(_names(group))} {times(shape)}"
