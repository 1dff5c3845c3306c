"""The complete table of operators, and why the others are refused."""

from fnmatch import fnmatchcase

from autosched.frontend.errors import Unsupported
from autosched.frontend.onnx import (  # noqa: F401 - they register
    elementwise,
    layers,
    loops,
    microsoft,
    movement,
    quantized,
    random,
    recurrent,
    reductions,
    resize,
    sampling,
    selection,
    sequences,
    shapes,
    signals,
)
from autosched.frontend.onnx.registry import OPERATORS as OPERATORS

OLDEST_OPSET, NEWEST_OPSET = 7, 29

REASONS = {
    "it works on strings": "RegexFullMatch StringConcat StringNormalizer StringSplit TfIdfVectorizer",
    "it decodes an image file": "ImageDecoder",
    "its weights are 4-bit floats": "com.microsoft.MatMulBnb4",
    "it is for training": "ai.onnx.preview.training.*",
    "it is classical machine learning": "ai.onnx.ml.*",
}


def why_refused(name: str) -> Unsupported:
    otherwise = (
        "it is not a standard operator, so define it with operators=" if "." in name else "it is not implemented"
    )
    fitting = (why for why, names in REASONS.items() if any(fnmatchcase(name, each) for each in names.split()))
    return Unsupported(next(fitting, otherwise))
