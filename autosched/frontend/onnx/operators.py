"""The complete table of operators, and why the others are refused."""

from autosched.frontend.errors import Unsupported
from autosched.frontend.onnx import (  # noqa: F401 - they register
    elementwise,
    layers,
    loops,
    microsoft,
    movement,
    quantized,
    recurrent,
    reductions,
    resize,
    sampling,
    shapes,
    signals,
)
from autosched.frontend.onnx.registry import OPERATORS as OPERATORS

OLDEST_OPSET, NEWEST_OPSET = 7, 29

RANDOM = ("Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
REASONS = {
    "it is control flow": "If SequenceMap",
    "its output's shape depends on the data": "Compress NonMaxSuppression Unique",
    "its weights are 4-bit floats": "com.microsoft.MatMulBnb4",
    "it draws random numbers": " ".join(RANDOM),
}


def why_refused(name: str) -> Unsupported:
    otherwise = "it is not a standard operator" if "." in name else "it is not implemented"
    words = next((reason for reason, names in REASONS.items() if name in names.split()), otherwise)
    return Unsupported(*words.split("; "))
