"""What can be wrong with a model."""

import contextlib
from collections.abc import Iterator

from autosched.errors import AutoschedError, printable


class ModelError(AutoschedError):
    """A model cannot be read, is ill-formed, or does not fit the shapes and parameters that were given."""


class UnsupportedModel(ModelError):
    """A valid model uses something that autosched cannot compile."""


class Unsupported(Exception):
    """Raised for one node, with the reason. The importer collects these into one `UnsupportedModel`."""

    def __init__(self, reason: str, remedy: str = "") -> None:
        super().__init__("; ".join(filter(None, (reason, remedy))))
        self.remedy = remedy


def shown(name: str) -> str:
    """A name from a model, cut to one short line that is safe for a terminal."""
    return printable(name[:200], lines=False)


class Refusals:
    """Collects everything that cannot be compiled, to report it in one error."""

    def __init__(self) -> None:
        self._names: dict[tuple[str, str], list[str]] = {}
        self._lacks_remedy = False

    @contextlib.contextmanager
    def collecting(self, kind: str, name: str) -> Iterator[None]:
        try:
            yield
        except Unsupported as reason:
            self._names.setdefault((shown(kind), str(reason)), []).append(shown(name))
            self._lacks_remedy |= not reason.remedy

    def raise_any(self, model: str, has_rest: bool) -> None:
        """`has_rest` says that something is computed before the refused nodes, or beside them."""
        lines = []
        for (kind, reason), names in self._names.items():
            more = f" and {len(names) - 3} more" if len(names) > 3 else ""
            lines.append(f"  {kind} ({', '.join(names[:3])}{more}): {reason}.")
        if lines:
            advice = "The manual's page on operators (docs/operators.md) lists what can be imported."
            if has_rest and self._lacks_remedy:
                advice = "Cut the model before these nodes, for example with onnx.utils.extract_model."
            raise UnsupportedModel("\n".join([f"{model} has parts that autosched cannot compile:", *lines, advice]))
