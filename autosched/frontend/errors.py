"""What can be wrong with a model."""

import contextlib
from collections.abc import Iterator

from autosched.errors import AutoschedError


class ModelError(AutoschedError):
    """A model cannot be read, is ill-formed, or does not fit the shapes and parameters that were given."""


class UnsupportedModel(ModelError):
    """A valid model uses something that autosched cannot compile."""


class Unsupported(Exception):
    """Raised for one node, with the reason. The importer collects these into one `UnsupportedModel`."""


def printable(name: str) -> str:
    """A name from a model, made safe for a terminal."""
    return "".join(char if char.isprintable() else "?" for char in name[:200])


class Refusals:
    """Everything that cannot be compiled, gathered so that the user hears of it all at once."""

    def __init__(self) -> None:
        self._names: dict[tuple[str, str], list[str]] = {}

    @contextlib.contextmanager
    def noting(self, kind: str, name: str) -> Iterator[None]:
        try:
            yield
        except Unsupported as reason:
            self._names.setdefault((printable(kind), str(reason)), []).append(printable(name))

    def raise_any(self, model: str) -> None:
        lines = []
        for (kind, reason), names in self._names.items():
            more = f" and {len(names) - 3} more" if len(names) > 3 else ""
            lines.append(f"  {kind} ({', '.join(names[:3])}{more}): {reason}.")
        if lines:
            advice = "Cut the model before these nodes, for example with onnx.utils.extract_model."
            raise UnsupportedModel("\n".join([f"{model} has parts that autosched cannot compile:", *lines, advice]))
