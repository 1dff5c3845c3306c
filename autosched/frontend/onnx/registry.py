"""The table of converters, and what a converter sees of a node."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from autosched.frontend.errors import Unsupported
from autosched.frontend.onnx.shape_arithmetic import known_sizes, read_sizes
from autosched.frontend.onnx.values import Value
from autosched.graph.ir import Edge, constant
from autosched.te.dim import Size


@dataclass(frozen=True)
class Site:
    """One node. `site[n]` is an input, and `site.attributes` include the defaults of the model's own opset."""

    values: Sequence[Value | None]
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
        value = self.values[position] if position < len(self.values) else None
        if not isinstance(value, Edge | None):
            raise ValueError(f"its input `{self.name_of(position)}` must be a tensor")
        return value

    @property
    def inputs(self) -> list[Edge | None]:
        return list(map(self.optional, range(len(self.values))))

    def named(self, name: str) -> Edge | None:
        return self.optional(self.input_names.index(name)) if name in self.input_names else None

    def name_of(self, position: int) -> str:
        return self.input_names[position] if position < len(self.input_names) else str(position)

    @property
    def all(self) -> list[Edge]:
        return [edge for edge in self.inputs if edge is not None]

    def known(self, name: str, default: Any = None) -> Any:
        """A setting as Python numbers and open sizes, whether this opset passes it as an attribute or as an input."""
        if name in self.attributes:
            return self.attributes[name]
        if (edge := self.named(name)) is None:
            return default
        if (values := edge.array if edge.is_known else known_sizes(edge)) is None:
            raise Unsupported(f"its input `{name}` is only known at run time", "if it is fixed, give it in params=")
        return values.tolist()

    def number(self, name: str, default: Any = None) -> Any:
        """`known`, for a scalar that exporters sometimes wrap in a list."""
        return np.asarray(self.known(name, default)).item()

    def sizes(self, name: str, default: Any = None) -> Any:
        """A list of whole numbers, which unlike `known` ones may depend on the data."""
        if name in self.attributes:
            return np.ravel(self.attributes[name]).tolist()
        return default if (edge := self.named(name)) is None else read_sizes(edge).reshape(-1).tolist()

    def size(self, name: str, default: Any = None) -> Any:
        [size] = self.sizes(name, [default])
        return size

    @staticmethod
    def truth(condition: Edge) -> Size:
        size: Size = read_sizes(condition).item()
        return size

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


Converter = Callable[[Site], Value | Sequence[Value]]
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
    """It gets its inputs as they are. Others get only tensors, with half floats widened, and types checked."""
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
