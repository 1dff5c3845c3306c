"""The addresses and loads of one point of a register tile."""

from collections.abc import Callable
from functools import partial, reduce

from autosched.backends.cpu.emitter.folding import Result, constant, materialize
from autosched.backends.cpu.emitter.indexing import Index
from autosched.backends.cpu.emitter.memory import Memory
from autosched.backends.cpu.vector_access import TRANSPOSED_ROWS, is_transposed
from autosched.backends.llvm.ir import Value, const
from autosched.te import ir
from autosched.te.affine import Linear, collect, flat_index, scale


class Loads:
    def __init__(self, memory: Memory, evaluate: Callable[[ir.Expr], Result]) -> None:
        self.memory, self.ranges, self.fn, self._evaluate = memory, memory.ranges, memory.fn, evaluate
        self.unrolled: dict[ir.Axis, tuple[int, int]] = {}
        """The tile's axes that are not in vectors: the current position along each, and the number of elements."""
        self.guarded: set[ir.Expr] = set()
        """The tile's loads that some of its points must not make."""
        self._flat: dict[ir.Load, Linear] = {}

    def flat(self, load: ir.Load) -> Linear:
        if load not in self._flat:
            self._flat[load] = flat_index(load.indices, self.memory.storage[load.buffer].buffer.strides)
        return self._flat[load]

    def address(self, form: Linear) -> Index:
        """An offset that is known to be regular, such as a store's."""
        index = self._offset(form)
        assert isinstance(index, Index)
        return index

    def _offset(self, form: Linear) -> Index | Value:
        """In elements: symbolic, unless it differs between lanes in no regular way."""
        offset, lane, terms, irregular = form.offset, 0, list[tuple[Value, int]](), []
        for atom, coefficient in form.terms:
            part = self._evaluate(atom)
            if isinstance(part, Index):
                offset, lane = offset + part.offset * coefficient, lane + part.lane * coefficient
                terms += scale(part.terms, coefficient)
            elif (value := materialize(self.ranges, part)).lanes == 1:
                terms.append((value, coefficient))
            else:
                irregular.append(self.fn.binary("mul", value, const(coefficient)))
        index = Index(offset, collect(terms), lane)
        return reduce(partial(self.fn.binary, "add"), irregular, self.ranges.value(index)) if irregular else index

    def load(self, load: ir.Load, mask: Value | None) -> Result:
        buffer, index = self.memory.storage[load.buffer].buffer, self._offset(self.flat(load))
        if isinstance(index, Value):
            return self.memory.load(load.buffer, index, mask)
        if buffer.role == "table" and index.is_known and mask is None:
            return constant(buffer.values[index.offset], buffer.dtype, literal=True)
        key = (self.memory.tile, load.buffer, index, mask, index.lane and self.ranges.active)
        row = self._row(load) if index.lane not in (0, 1) else None
        return self.fn.recall(key) or self.fn.remember(key, self.memory.load(load.buffer, index, mask, row))

    def _row(self, load: ir.Load) -> int | None:
        """This point's place among four of the tile that read adjacent elements."""
        form = self.flat(load)
        for axis, (place, size) in self.unrolled.items() if form.is_affine and load not in self.guarded else ():
            if form.coefficient(axis) == 1 and is_transposed(place, size):
                return place % TRANSPOSED_ROWS
        return None
