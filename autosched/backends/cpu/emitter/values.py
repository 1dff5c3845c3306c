"""Evaluate an expression at one point of a register tile: fold what is known, and emit the rest once."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from autosched.backends.cpu.emitter.indexing import Condition, Index
from autosched.backends.cpu.emitter.memory import Memory
from autosched.backends.cpu.vector_access import TRANSPOSED_ROWS, is_transposed
from autosched.backends.llvm.arithmetic import bare_extremum, horner_step, operate
from autosched.backends.llvm.builder import Value, const
from autosched.schedule import tables
from autosched.te import ir
from autosched.te.affine import Linear, linear
from autosched.te.dtype import BOOL, DType
from autosched.te.grid import apply

_LARGEST_INDEX = 1 << 62
_ORIGIN = Index()


class Known(NamedTuple):
    value: ir.Scalar
    dtype: DType
    literal: bool = False
    """From a table or a padding branch: as a zero factor, it removes its term."""

    @property
    def vanishes(self) -> bool:
        return self.literal and self.value == 0


Result = Index | Condition | Known | Value


class Evaluator:
    def __init__(self, memory: Memory) -> None:
        self.memory, self.ranges, self.fn = memory, memory.ranges, memory.fn
        self.bindings: dict[ir.Axis, Index] = {}
        self.unrolled: dict[ir.Axis, int] = {}
        """The tile's axes that are not in vectors, with the number of elements along each."""
        self.guarded: set[ir.Expr] = set()
        """The tile's loads that some of its points must not make."""
        self.optimistic = False
        """Whether a reduction's maximum or minimum may forget a NaN."""
        self._operands: Sequence[Result] = ()
        self._addresses: dict[ir.Load, Linear] = {}
        self._has_operand: dict[ir.Expr, bool] = {}
        self._transforms: dict[ir.Reduce, tables.Transform | None] = {}

    def value(self, node: ir.Expr) -> Value:
        return self.materialize(self.result(node))

    def materialize(self, result: Result) -> Value:
        match result:
            case Index():
                return self.ranges.value(result)
            case Condition():
                return self.ranges.truth(result)
            case Known():
                return const(result.value, result.dtype)
        return result

    def applied(self, node: ir.Expr, operands: Sequence[Result]) -> Result:
        """The result of a reducer or an epilogue."""
        before, self._operands = self._operands, tuple(operands)
        result = self.result(node)
        self._operands = before
        return result

    def result(self, node: ir.Expr) -> Result:
        if isinstance(node, ir.Axis):
            return _ORIGIN if node.extent == 1 else self.bindings[node]
        if isinstance(node, ir.Const):
            return _known(node.value, node.dtype)
        operands = self._operands and self._uses_operands(node) and self._operands
        key = (self.memory.tile, node, operands or (), *map(self.bindings.get, node.free))
        known: Result | None = self.fn.recall(key)
        return self.fn.remember(key, self._compute(node)) if known is None else known

    def address(self, load: ir.Load) -> Index | Value:
        """The offset in elements: symbolic, unless it differs between lanes in no regular way."""
        return self.offset(self.flat(load))

    def offset(self, form: Linear) -> Index | Value:
        offset, lane, terms, irregular = form.offset, 0, dict[Value, int](), []
        for atom, coefficient in form.terms:
            part = self.result(atom)
            if not isinstance(part, Index):
                value = self.materialize(part)
                if value.lanes > 1:
                    irregular.append(self.fn.binary("mul", value, const(coefficient)))
                    continue
                part = Index(0, ((value, 1),))
            offset, lane = offset + part.offset * coefficient, lane + part.lane * coefficient
            for value, times in part.terms:
                terms[value] = terms.get(value, 0) + times * coefficient
        index = Index(offset, tuple([term for term in terms.items() if term[1]]), lane)
        if not irregular:
            return index
        total = self.ranges.value(index)
        for value in irregular:
            total = self.fn.binary("add", total, value)
        return total

    def flat(self, load: ir.Load) -> Linear:
        if load not in self._addresses:
            strides = self.memory.storage[load.buffer].buffer.strides
            self._addresses[load] = sum((linear(i) * s for i, s in zip(load.indices, strides, strict=True)), Linear())
        return self._addresses[load]

    def fold(self, reduce: ir.Reduce, total: Sequence[Result]) -> list[Result]:
        """`total` combined with the reduction's term at the current point."""
        source = reduce.sources[0]
        if reduce.kind == "add" and reduce.dtype.is_float and isinstance(source, ir.Op) and source.kind == "mul":
            factors = self._factors(source)
            if len(factors) == 2 and not _is(total[0], 0):
                return [self.fn.intrinsic("fmuladd", *map(self.materialize, (*factors, total[0])))]
        return self.combine(reduce, total, [self.result(each) for each in reduce.sources])

    def combine(self, reduce: ir.Reduce, left: Sequence[Result], right: Sequence[Result]) -> list[Result]:
        for kept, other in ((left, right), (right, left)):
            if all(_is(each, identity.value) for each, identity in zip(other, reduce.identity, strict=True)):
                return list(kept)
        if self.optimistic and reduce.kind in ("min", "max") and reduce.dtype.is_float:
            return [bare_extremum(self.fn, reduce.kind, self.materialize(left[0]), self.materialize(right[0]))]
        return [self.applied(each, [*left, *right]) for each in reduce.combine]

    def _uses_operands(self, node: ir.Expr) -> bool:
        if node not in self._has_operand:
            self._has_operand[node] = isinstance(node, ir.Operand) or any(map(self._uses_operands, node.children))
        return self._has_operand[node]

    def _compute(self, node: ir.Expr) -> Result:
        match node:
            case ir.Operand():
                return self._operands[node.position]
            case ir.Load():
                return self._load(node, None)
            case ir.Reduce():
                return self._unrolled_reduction(node)
            case ir.Op(kind="masked" | "select"):
                return self._choose(node)
            case ir.Op(kind="mul") if node.dtype != ir.INDEX:
                factors = self._factors(node)
                return factors[0] if len(factors) == 1 else self._operate(node.kind, factors, node.dtype)
            case ir.Op(kind="add") if step := horner_step(node):
                factors, coefficient = self._factors(step[0]), step[1]
                if len(factors) == 2:
                    return self.fn.intrinsic("fmuladd", *map(self.materialize, factors), self.value(coefficient))
                return self._operate("add", [factors[0], self.result(coefficient)], node.dtype)
            case ir.Op():
                return self._operate(node.kind, [self.result(arg) for arg in node.args], node.dtype)
        raise AssertionError(node)

    def _load(self, load: ir.Load, mask: Value | None) -> Result:
        buffer, index = self.memory.storage[load.buffer].buffer, self.address(load)
        if isinstance(index, Value):
            return self.memory.load(load.buffer, index, mask)
        if buffer.role == "table" and index.is_known and mask is None:
            return _known(buffer.values[index.offset], buffer.dtype, literal=True)
        key = (self.memory.tile, load.buffer, index, mask, index.lane and self.ranges.active)
        row = self._row(load) if index.lane not in (0, 1) else None
        return self.fn.recall(key) or self.fn.remember(key, self.memory.load(load.buffer, index, mask, row))

    def _row(self, load: ir.Load) -> int | None:
        """This point's place among four of the tile that read adjacent elements."""
        form = self.flat(load)
        for axis, size in self.unrolled.items() if form.is_affine and load not in self.guarded else ():
            if form.coefficient(axis) == 1:
                place = self.bindings[axis].offset
                if is_transposed(place, size):
                    return place % TRANSPOSED_ROWS
        return None

    def _choose(self, node: ir.Op) -> Result:
        test, then, otherwise = node.args
        outcome = self.result(test)
        if isinstance(outcome, Known):
            taken = then if outcome.value else otherwise
            return _known(taken.value, taken.dtype, literal=True) if isinstance(taken, ir.Const) else self.result(taken)
        mask = self.materialize(outcome)
        if node.kind == "masked":
            assert isinstance(then, ir.Load)
            loaded = self._load(then, mask)
            if otherwise is ir.const(0, node.dtype):
                return loaded
            return self.fn.select(mask, self.materialize(loaded), self.value(otherwise))
        return self.fn.select(mask, self.value(then), self.value(otherwise))

    def _factors(self, product: ir.Op) -> list[Result]:
        """Both factors, or the product alone where it takes no multiplication."""
        a = self.result(product.args[0])
        if isinstance(a, Known) and a.vanishes:
            return [a]
        b = self.result(product.args[1])
        for known, other in ((b, a), (a, b)):
            if isinstance(known, Known) and (known.vanishes or abs(known.value) == 1):
                if known.vanishes:
                    return [known]
                return [other if known.value == 1 else self._operate("neg", [other], known.dtype)]
        factors = [a, b]
        for n, arg in enumerate(product.args):  # a table's zero removes its term, also where it is read at run time
            table = self.memory.storage[arg.buffer].buffer if isinstance(arg, ir.Load) else None
            if table and 0 in table.values and product.dtype.is_float and isinstance(entry := factors[n], Value):
                is_zero = self.fn.binary("fcmp oeq", entry, const(0, product.dtype))
                factors[1 - n] = self.fn.select(is_zero, entry, self.materialize(factors[1 - n]))
        return factors

    def _unrolled_reduction(self, reduce: ir.Reduce) -> Result:
        outer = {axis: self.bindings[axis] for axis in reduce.axes if axis in self.bindings}
        if reduce not in self._transforms:
            self._transforms[reduce] = tables.transform(reduce, lambda name: self.memory.storage[name].buffer)
        transform = self._transforms[reduce]
        row = transform and self.result(transform.row)
        if transform and isinstance(row, Index) and row.is_known and 0 <= row.offset < len(transform.matrix):
            result = self._transformed(transform, reduce.dtype)[row.offset]
        else:
            total: Sequence[Result] = [self.result(each) for each in reduce.identity]
            for point in itertools.product(*(range(axis.extent) for axis in reduce.axes)):
                self.bindings |= zip(reduce.axes, map(Index, point), strict=True)
                total = self.fold(reduce, total)
            result = total[reduce.pick]
        self.bindings |= outer
        return result

    def _transformed(self, transform: tables.Transform, dtype: DType) -> list[Result]:
        """All rows at once, so that the operands can be dropped. LLVM removes those that the tile does not use."""
        known = []
        for position in range(transform.axis.extent):
            self.bindings[transform.axis] = Index(position)
            known.append(self.result(transform.operand))
        if (rows := self.fn.recall(key := (self.memory.tile, id(transform), *known))) is not None:
            return rows

        def total(terms: tables.Terms) -> Result:
            value = None
            for coefficient, operand in ((c, self.materialize(known[n])) for c, n in terms if not _is(known[n], 0)):
                if abs(coefficient) != 1:
                    factors = const(coefficient, dtype), operand
                    value = (
                        self.fn.intrinsic("fmuladd", *factors, value)
                        if value
                        else operate(self.fn, "mul", [*factors], dtype)
                    )
                elif value:
                    value = operate(self.fn, "add" if coefficient > 0 else "sub", [value, operand], dtype)
                else:
                    value = operand if coefficient > 0 else operate(self.fn, "neg", [operand], dtype)
            return value or Known(0.0, dtype)

        sums, rows = tables.factored(transform.matrix)
        for terms in sums:
            known.append(total(terms))
        return self.fn.remember(key, [total(terms) for terms in rows])

    def _operate(self, kind: str, args: list[Result], dtype: DType) -> Result:
        indices = [arg for arg in args if isinstance(arg, Index)]
        if len(indices) == len(args) and (result := self._on_indices(kind, *indices)) is not None:
            return result
        args = [Known(arg.offset, ir.INDEX) if isinstance(arg, Index) and arg.is_known else arg for arg in args]
        known = [arg for arg in args if isinstance(arg, Known)]
        if len(known) == len(args):
            return _known(apply(kind, [np.array(arg.value, arg.dtype) for arg in known], dtype).item(), dtype)
        if dtype == BOOL and kind in ("and", "or"):
            a, b = args
            if known:
                return known[0] if bool(known[0].value) == (kind == "or") else b if a is known[0] else a
            if kind == "and" and isinstance(a, Condition) and isinstance(b, Condition):
                return Condition(tuple(dict.fromkeys(a.forms + b.forms)))
        if known and known[0].vanishes and (kind == "add" or (kind == "sub" and args[1] is known[0])):
            return args[args[0] is known[0]]
        return operate(self.fn, kind, [self.materialize(arg) for arg in args], dtype)

    def _on_indices(self, kind: str, a: Index, b: Index | None = None) -> Result | None:
        """None where the result is not worth keeping symbolic."""
        ranges = self.ranges
        if b is None:
            return Index().plus(a, -1) if kind == "neg" else None
        match kind:
            case "add" | "sub":
                return a.plus(b, 1 if kind == "add" else -1)
            case "mul" if a.is_known or b.is_known:
                product = Index().plus(*((a, b.offset) if b.is_known else (b, a.offset)))
                return product if max(map(abs, ranges.bounds(product))) < _LARGEST_INDEX >> 8 else None
            case "lt" | "le":
                outcome = ranges.at_least_zero(b.plus(a, -1).plus(Index(-(kind == "lt"))))
                return Known(outcome, BOOL) if isinstance(outcome, bool) else outcome
            case "min" | "max":
                low, high = ranges.bounds(b.plus(a, -1))
                if low >= 0 or high <= 0:
                    return a if (low >= 0) == (kind == "min") else b
                if not a.lane and not b.lane:
                    ends = map(min if kind == "min" else max, ranges.bounds(a), ranges.bounds(b))
                    return ranges.assume(self.fn.intrinsic(f"s{kind}", ranges.value(a), ranges.value(b)), *ends)
            case "floordiv" | "mod" if b.is_known and b.offset > 0:
                return self._divide(kind, a, b.offset)
        return None

    def _divide(self, kind: str, dividend: Index, divisor: int) -> Index | None:
        terms = tuple((value, c // divisor) for value, c in dividend.terms if c % divisor == 0)
        whole = Index(0, terms, 0 if dividend.lane % divisor else dividend.lane // divisor)
        low, high = self.ranges.bounds(dividend.plus(whole, -divisor))
        if high - low >= _LARGEST_INDEX:
            return None
        whole = whole.plus(Index(int(low) // divisor))
        rest = dividend.plus(whole, -divisor)
        largest = int(high) // divisor - int(low) // divisor
        if largest == 0:
            return whole if kind == "floordiv" else rest
        if rest.lane:
            return None
        value = self.fn.binary("udiv" if kind == "floordiv" else "urem", self.ranges.value(rest), const(divisor))
        if kind == "mod":
            return self.ranges.assume(value, 0, divisor - 1)
        return whole.plus(self.ranges.assume(value, 0, largest))


def _known(value: ir.Scalar, dtype: DType, literal: bool = False) -> Known | Index:
    if dtype == ir.INDEX and abs(value) < _LARGEST_INDEX >> 8:
        return Index(int(value))
    return Known(value, dtype, literal)


def _is(result: Result, value: ir.Scalar) -> bool:
    if isinstance(result, Index):
        return result.is_known and result.offset == value
    return isinstance(result, Known) and result.value == value
