"""How an operand in memory, or a constant, becomes an argument of a definition."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np

from autosched import te
from autosched.graph.ir import Edge
from autosched.graph.stages import Expr, Reader
from autosched.graph.view import View
from autosched.te.definition import Definition, define
from autosched.te.dim import Size, is_negative, magnitude
from autosched.te.dtype import DType


@dataclass
class Arguments:
    """The placeholders of one definition. Dimensions are listed as they lie in memory, and only those that matter."""

    tensors: list[te.Tensor] = field(default_factory=list)
    constants: dict[te.Tensor, np.ndarray] = field(default_factory=dict)
    strides: dict[te.Tensor, list[Size]] = field(default_factory=dict)
    _known: dict[Hashable, te.Tensor] = field(default_factory=dict)

    def in_memory(self, address: Hashable, view: View, dtype: DType, checked: Collection[int] = ()) -> Reader:
        """The same elements at the same `address` are one argument, under whatever shapes they are read.

        `checked` dimensions stay even if the position does not depend on them, for their index to be checked.
        """
        shape, strides = view.shape, view.strides
        kept = [dim for dim in view.order if strides[dim] or dim in checked]
        key = (address, *((shape[dim], magnitude(strides[dim])) for dim in kept))
        if (tensor := self._known.get(key)) is None:
            tensor = self._known[key] = te.placeholder([shape[dim] for dim in kept], dtype, name="x")
            self.tensors.append(tensor)
            self.strides[tensor] = [magnitude(strides[dim]) for dim in kept]

        def load(at: Sequence[Expr]) -> Expr:
            return tensor[tuple(shape[dim] - 1 - at[dim] if is_negative(strides[dim]) else at[dim] for dim in kept)]

        return Reader(shape, dtype, view.order, load)

    def constant(self, edge: Edge, checked: Collection[int] = ()) -> Reader:
        order = tuple(range(edge.rank))
        if edge.literal is not None and not checked:
            return Reader(edge.shape, edge.dtype, order, lambda _: te.const(edge.literal, edge.dtype))
        array = edge.array if checked and edge.is_known else edge.compact
        if checked and not edge.is_known:  # It is broadcast along an open dimension.
            array = np.broadcast_to(
                array, [int(edge.shape[dim]) if dim in checked else n for dim, n in enumerate(array.shape)]
            )
        kept = [dim for dim in order if array.shape[dim] > 1 or dim in checked]
        tensor = te.placeholder([array.shape[dim] for dim in kept], edge.dtype, name="w")
        self.tensors.append(tensor)
        self.constants[tensor] = array.reshape(tensor.shape)
        return Reader(edge.shape, edge.dtype, order, lambda at: tensor[tuple(at[dim] for dim in kept)])

    def define(self, result: Reader, view: View) -> Definition:
        """The definition that stores `result`, whose axes are in the order of `view`, as its last argument."""
        assert result.tensor is not None
        strides = [view.strides[dim] for dim in view.order if view.dims[dim]]
        return define(
            [*self.tensors, result.tensor], constants=self.constants, strides=self.strides | {result.tensor: strides}
        )
