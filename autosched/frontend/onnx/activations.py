"""Activations that an attribute of another operator names."""

from collections.abc import Mapping

import onnx

from autosched.frontend.errors import Unsupported
from autosched.frontend.onnx.registry import OPERATORS, Site
from autosched.graph.ir import Edge
from autosched.graph.ops.base import add, mul

SETTINGS = {
    **dict.fromkeys(("Relu", "Tanh", "Sigmoid", "Softplus", "Softsign", "HardSwish"), ()),
    **dict.fromkeys(("LeakyRelu", "Elu", "ThresholdedRelu"), ("alpha",)),
    **dict.fromkeys(("HardSigmoid", "Affine", "ScaledTanh"), ("alpha", "beta")),
    "Selu": ("alpha", "gamma"),
    "Clip": ("min", "max"),
}


def standard(name: str, x: Edge, **attributes: object) -> Edge:
    convert = OPERATORS[name].convert
    assert convert
    result = convert(Site([x], [], attributes, 6, [True]))  # Clip's limits were attributes then.
    assert isinstance(result, Edge)
    return result


def activated(name: str, x: Edge, given: Mapping[str, float]) -> Edge:
    """Settings that are not given are those of the operator of that name."""
    if name not in SETTINGS:
        raise Unsupported("its activation is not supported")
    if name == "Affine":
        return add(mul(x, given.get("alpha", 1)), given.get("beta", 0))
    if name == "ScaledTanh":
        return mul(standard("Tanh", mul(x, given.get("beta", 1))), given.get("alpha", 1))
    defaults = {key: each.default_value.f for key, each in onnx.defs.get_schema(name).attributes.items()}
    return standard(name, x, **{**defaults, **given})
