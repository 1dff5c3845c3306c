"""The table of converters, and what a converter sees of a node."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from autosched.frontend.errors import Unsupported
from autosched.frontend.onnx.shape_arithmetic import known_sizes
from autosched.graph.ir import Edge, constant


@dataclass(frozen=True)
class Site:
    """One node. `site[n]` is an input, and `site.attributes` include the defaults of the model's own opset."""

    inputs: Sequence[Edge | None]
    input_names: Sequence[str]
    """As the specification calls them."""
    attributes: Mapping[str, Any]
    opset: int
    outputs: Sequence[bool]
    """Which of them are asked for."""

    def __getitem__(self, position: int) -> Edge:
        edge = self.optional(position)
        if edge is None:
            raise ValueError(f"input {position} is missing")
        return edge

    def optional(self, position: int) -> Edge | None:
        return self.inputs[position] if position < len(self.inputs) else None

    def name_of(self, position: int) -> str:
        return self.input_names[position] if position < len(self.input_names) else str(position)

    @property
    def all(self) -> list[Edge]:
        return [edge for edge in self.inputs if edge is not None]

    def known(self, name: str, default: Any = None) -> Any:
        """A setting as Python numbers and open sizes, whether this opset passes it as an attribute or as an input."""
        if name in self.attributes:
            return self.attributes[name]
        edge = self.optional(self.input_names.index(name)) if name in self.input_names else None
        if edge is None:
            return default
        if (values := edge.array if edge.is_known else known_sizes(edge)) is None:
            raise Unsupported(f"its input `{name}` is only known at run time", "if it is fixed, give it in params=")
        return values.tolist()

    def number(self, name: str, default: Any = None) -> Any:
        """`known`, for a scalar that exporters sometimes wrap in a list."""
        return np.asarray(self.known(name, default)).item()

    def scalar(self, position: int) -> Edge | None:
        """An input of one element, as a literal if it is constant."""
        edge = self.optional(position)
        return edge and (constant(edge.array.reshape(())) if edge.is_known else edge.reshape(()))

    @staticmethod
    def inference_only(training: object) -> None:
        if training:
            raise Unsupported("it is in training mode", "export the model after calling eval()")

    def axis(self, rank: int | None = None) -> int:
        return normalized(self.number("axis"), self[0].rank if rank is None else rank)


def normalized(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"there is no axis {axis} in {rank} dimensions")
    return axis % rank


Converter = Callable[[Site], Edge | Sequence[Edge]]
AnyConverter = TypeVar("AnyConverter", bound=Converter)
Signature = tuple[Sequence[str], Mapping[str, Any]]
"""The inputs' names, and the attributes' defaults. A standard operator's come from its schema."""
REQUIRED = object()
"""The default of an attribute that has none."""


@dataclass(frozen=True)
class Conversion:
    convert: Converter | None
    """`None` for one that is expanded into the function by which the specification defines it."""
    limits: str = ""
    """For the manual's table."""
    narrow: bool = False
    """It gets its inputs in the types that they have. Others get half floats widened, and types checked."""
    signature: Signature | None = None


OPERATORS: dict[str, Conversion] = {}


def converts(
    *names: str, limits: str = "", narrow: bool = False, signature: Signature | None = None
) -> Callable[[AnyConverter], AnyConverter]:
    def register(convert: AnyConverter) -> AnyConverter:
        OPERATORS.update(dict.fromkeys(names, Conversion(convert, limits, narrow, signature)))
        return convert

    return register


def expands(*names: str) -> None:
    OPERATORS.update(dict.fromkeys(names, Conversion(None)))
