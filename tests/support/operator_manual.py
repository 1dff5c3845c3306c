"""The manual's page on ONNX operators.

cd tests && python -m support.operator_manual > ../docs/operators.md
"""

import textwrap

from autosched.frontend.onnx.operators import NEWEST_OPSET, OLDEST_OPSET, OPERATORS, REASONS
from autosched.te.dtype import DTYPES
from autosched.te.ir import MAX_AXES


def manual() -> str:
    def paragraph(text: str) -> str:
        return textwrap.fill(text, 120, break_on_hyphens=False)

    limits = {name: operator.limits for name, operator in OPERATORS.items()}
    rows = [f"| {name} | {limits[name]} |" for name in sorted(limits) if limits[name]]
    refused = [
        f"| {', '.join(n for n in names.split() if n not in limits)} | {why} |" for why, names in REASONS.items()
    ]
    sections = [
        "# ONNX operators",
        "<!-- Made by `cd tests && python -m support.operator_manual > ../docs/operators.md`. -->",
        paragraph(
            f"autosched imports opsets {OLDEST_OPSET} to {NEWEST_OPSET} of the default domain, a model's local "
            "functions, and what ONNX Runtime's optimisers and [quantisers](precision.md) write. "
            f"The types are {', '.join(DTYPES)}. Shapes, axes and amounts of padding may "
            "[depend on the data](networks.md#sizes-and-steps-that-depend-on-the-data). A setting that may not is "
            "named in the error, and can be given in `params=`."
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
