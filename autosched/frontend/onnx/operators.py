"""The complete table of operators, why the others are refused, and the manual's page about both.

python -m autosched.frontend.onnx.operators > docs/operators.md
"""

import textwrap

from autosched.frontend.errors import Unsupported
from autosched.frontend.onnx import elementwise, layers, movement, reductions, resize, shapes  # noqa: F401 - they register
from autosched.frontend.onnx.registry import OPERATORS as OPERATORS
from autosched.te.dtype import DTYPES
from autosched.te.ir import MAX_AXES

OLDEST_OPSET, NEWEST_OPSET = 7, 29

RANDOM = ("Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
_REASONS = {
    "it is control flow": "If Loop Scan SequenceMap",
    "its output's shape depends on the data": "Compress NonMaxSuppression Unique",
    "quantised models are not supported; use the float32 model": (
        "ConvInteger DequantizeLinear DequantizePacked DynamicQuantizeLinear MatMulInteger QLinearConv QLinearMatMul "
        "QuantizeLinear"
    ),
    "it draws random numbers": " ".join(RANDOM),
}


def why_refused(name: str) -> Unsupported:
    words = next((reason for reason, names in _REASONS.items() if name in names.split()), "it is not implemented")
    return Unsupported(*words.split("; "))


def manual() -> str:
    def paragraph(text: str) -> str:
        return textwrap.fill(text, 120)

    limits = {name: operator.limits for name, operator in OPERATORS.items()}
    limits["If"] = "only if the condition follows from shapes and constants"
    rows = [f"| {name} | {limits[name]} |" for name in sorted(limits) if limits[name]]
    refused = [
        f"| {', '.join(n for n in names.split() if n not in limits)} | {why} |" for why, names in _REASONS.items()
    ]
    sections = [
        "# ONNX operators",
        "<!-- Made by `python -m autosched.frontend.onnx.operators > docs/operators.md`. -->",
        paragraph(
            f"autosched imports opsets {OLDEST_OPSET} to {NEWEST_OPSET} of the default domain, and a model's local "
            f"functions. The types are {', '.join(DTYPES)}. An input that settles a shape, an axis or an amount of "
            "padding must follow from constants and shapes, or be given in `params=`."
        ),
        paragraph(
            f"Nodes may come in any order, and sparse weights are made dense. A tensor has at most {MAX_AXES} "
            "dimensions. LayerNormalization and SimplifiedLayerNormalization are read at any opset, as ONNX Runtime's "
            "optimiser writes them."
        ),
        "## Supported",
        paragraph(", ".join(sorted(limits)) + "."),
        "## Supported with limits",
        "\n".join(["| operator | limit |", "|---|---|", *rows]),
        "## Refused",
        "Every operator that is not listed above is refused, all at once and with the names of its nodes. Among them:",
        "\n".join(["| operators | reason |", "|---|---|", *refused]),
    ]
    return "\n\n".join(sections) + "\n"


if __name__ == "__main__":
    print(manual(), end="")
