"""The addresses and loads of one point of a register tile."""

from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

from autosched.backends.cpu.emitter.folding import Result, constant, materialize
from autosched.backends.cpu.emitter.indexing import Index
from autosched.backends.cpu.emitter.memory import Memory
from autosched.backends.cpu.vector_access import TRANSPOSED_ROWS, is_transposed
from autosched.backends.llvm.ir import Value, const
from autosched.te import ir
from autosched.te.affine import Linear, collect, flat_index, linear, scale
from autosched.te.dim import Dim


class Flat(NamedTuple):
    """An element's offset in its buffer: `fixed + sum(index * stride)`, over the open strides."""

    fixed: Linear
    open: tuple[tuple[Linear, Dim], ...] = ()


class Loads:
    def __init__(self, memory: Memory, evaluate: Callable[[ir.Expr], Result]) -> None:
        self.memory, self.ranges, self.fn, self._evaluate = memory, memory.ranges, memory.fn, evaluate
        self.unrolled: dict[ir.Axis, tuple[int, int]] = {}
        """The tile's axes that are not in vectors: the current position along each, and the number of elements."""
        self.guarded: set[ir.Expr] = set()
        """The tile's loads that some of its points must not make."""
        self._flat: dict[ir.Load, Flat] = {}

    def flat(self, load: ir.Load) -> Flat:
        if load not in self._flat:
            strides = self.memory.storage[load.buffer].buffer.strides
            fixed = flat_index(load.indices, [each if isinstance(each, int) else 0 for each in strides])
            opened = [(linear(index), each) for index, each in zip(load.indices, strides) if isinstance(each, Dim)]
            self._flat[load] = Flat(fixed, tuple(opened))
        return self._flat[load]

    def address(self, form: Flat) -> Index:
        """An offset that is known to be regular, such as a store's."""
        index = self._offset(form)
        assert isinstance(index, Index)
        return index

    def _offset(self, flat: Flat) -> Index | Value:
        """In elements: symbolic, unless it differs between lanes in no regular way."""
        total, irregular = self._parts(flat.fixed)
        for form, size in flat.open:
            (index, others), stride = self._parts(form), self.memory.sizes.value(size)
            total = total.plus(self.ranges.product(Index(index.offset, index.terms), Index(0, ((stride, 1),))))
            total = total._replace(apart=collect([*total.apart, (stride, index.lane)]))
            irregular += [self.fn.binary("mul", each, stride) for each in others]
        return reduce(partial(self.fn.binary, "add"), irregular, self.ranges.value(total)) if irregular else total

    def _parts(self, form: Linear) -> tuple[Index, list[Value]]:
        """The form is the sum of an index, and of vectors with no regular distance between their lanes."""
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
        return Index(offset, collect(terms), lane), irregular

    def load(self, load: ir.Load, mask: Value | None) -> Result:
        buffer, index = self.memory.storage[load.buffer].buffer, self._offset(self.flat(load))
        if isinstance(index, Value):
            return self.memory.load(load.buffer, index, mask)
        if buffer.role == "table" and index.is_known and mask is None:
            return constant(buffer.values[index.offset], buffer.dtype, literal=True)
        key = (self.memory.tile, load.buffer, index, mask, index.stride != 0 and self.ranges.in_use)
        row = self._row(load) if index.stride not in (0, 1) else None
        return self.fn.recall(key) or self.fn.remember(key, self.memory.load(load.buffer, index, mask, row))

    def _row(self, load: ir.Load) -> int | None:
        """This point's place among four of the tile that read adjacent elements."""
        form, opened = self.flat(load)
        elsewhere = {axis for index, _ in opened for atom, _ in index.terms for axis in atom.free}
        regular = form.is_affine and all(index.is_affine for index, _ in opened) and load not in self.guarded
        for axis, (place, size) in self.unrolled.items() if regular else ():
            if form.coefficient(axis) == 1 and axis not in elsewhere and is_transposed(place, size):
                return place % TRANSPOSED_ROWS
        return None
