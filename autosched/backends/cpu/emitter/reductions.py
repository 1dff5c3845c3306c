"""Reductions at one point of a register tile: adding a term to a total, and those that have no loops."""

import itertools
from collections.abc import Callable, Sequence

from autosched.backends.cpu.emitter.folding import Result, equals
from autosched.backends.cpu.emitter.indexing import Index
from autosched.backends.cpu.emitter.memory import Memory
from autosched.backends.cpu.emitter.transforms import transformed
from autosched.backends.cpu.emitter.values import ExpressionEvaluator
from autosched.backends.llvm.arithmetic import bare_extremum
from autosched.backends.llvm.dots import add_dot, add_pairs, sum_pairs
from autosched.backends.llvm.ir import const
from autosched.schedule import tables
from autosched.target.dots import DOTS, WORD_BYTES
from autosched.te import ir
from autosched.te.dtype import INT16, DType


def _fits_16_bits(block: ir.Reduce) -> bool:
    """Whether all its pairs of products do, as a mask leaves few bits of the unsigned bytes."""
    match block.sources[0].children[0]:
        case ir.Op(kind="and", args=(_, ir.Const(value=int(masks)))):
            return block.size * 2 * (masks & 0xFF) * 128 < 1 << 15
    return False


class Evaluator(ExpressionEvaluator):
    def __init__(self, memory: Memory) -> None:
        super().__init__(memory)
        self.nan_fast_path = False
        """Whether a reduction's maximum or minimum may drop a NaN."""
        self._transforms: dict[ir.Reduce, tables.Transform | None] = {}

    def add_term(self, reduce: ir.Reduce, total: Sequence[Result], in_place: bool = False) -> list[Result]:
        """`total` combined with the reduction's term at the current point. `in_place` keeps a sum in its register."""
        source = reduce.sources[0]
        if isinstance(source, ir.Op) and source.kind in DOTS:
            return [add_dot(self.fn, DOTS[source.kind], self.materialize(total[0]), *map(self.value, source.args))]
        if reduce.kind == "add" and reduce.dtype.is_float and isinstance(source, ir.Op) and source.kind == "mul":
            factors = self._factors(source)
            if len(factors) == 2 and not equals(total[0], 0):
                *operands, before = self.fn.widen(*map(self.materialize, (*factors, total[0])))
                after = self.fn.intrinsic("fmuladd", *operands, before)
                return [self.fn.outliving(after, operands) if in_place else after]
        return self.combine(reduce, total, [self.result(each) for each in reduce.sources])

    def combine(self, reduce: ir.Reduce, left: Sequence[Result], right: Sequence[Result]) -> list[Result]:
        for kept, other in ((left, right), (right, left)):
            if all(equals(each, identity.value) for each, identity in zip(other, reduce.identity, strict=True)):
                return list(kept)
        if self.nan_fast_path and reduce.kind in ("min", "max") and reduce.dtype.is_float:
            return [bare_extremum(self.fn, reduce.kind, self.materialize(left[0]), self.materialize(right[0]))]
        return [self.applied(each, [*left, *right]) for each in reduce.combine]

    def side_by_side(self, reduce: ir.Reduce, moves: Sequence[Callable[[], None]]) -> None:
        """Computes a block's sum at several points, term by term, so that they share what they load."""
        term, lanes = reduce.sources[0], self.ranges.lanes
        dot = DOTS[getattr(term, "kind", "")]
        narrow = dot.pairs and dot.intrinsic(lanes * WORD_BYTES, self.fn.source.features) and _fits_16_bits(reduce)
        totals = [const(0, INT16, 2 * lanes) if narrow else const(0, reduce.dtype)] * len(moves)
        for place in itertools.product(*(range(axis.extent) for axis in reduce.axes)):
            self.bindings |= zip(reduce.axes, map(Index, place), strict=True)
            for n, move in enumerate(moves):
                move()
                totals[n] = (add_pairs if narrow else add_dot)(self.fn, dot, totals[n], *map(self.value, term.children))
                totals[n] = totals[n] if dot.adds else self.fn.in_order(totals[n])
        for move, total in zip(moves, totals, strict=True):
            move()
            self.fn.remember(self._key(reduce), sum_pairs(self.fn, dot, total, reduce.dtype) if narrow else total)

    def _compute(self, node: ir.Expr) -> Result:
        if isinstance(node, ir.Op) and node.kind in DOTS:
            return add_dot(self.fn, DOTS[node.kind], const(0, node.dtype), *map(self.value, node.args))
        return self._unrolled(node) if isinstance(node, ir.Reduce) else super()._compute(node)

    def _unrolled(self, reduce: ir.Reduce) -> Result:
        outer = {axis: self.bindings[axis] for axis in reduce.axes if axis in self.bindings}
        if reduce not in self._transforms:
            self._transforms[reduce] = tables.transform(reduce, lambda name: self.memory.storage[name].buffer)
        transform = self._transforms[reduce]
        row = transform and self.result(transform.row)
        if transform and isinstance(row, Index) and row.is_known and 0 <= row.offset < len(transform.matrix):
            result = self._rows(transform, reduce.dtype)[row.offset]
        else:
            total: Sequence[Result] = [self.result(each) for each in reduce.identity]
            for point in itertools.product(*(range(axis.extent) for axis in reduce.axes)):
                self.bindings |= zip(reduce.axes, map(Index, point), strict=True)
                total = self.add_term(reduce, total)
            result = total[reduce.pick]
        self.bindings |= outer
        return result

    def _rows(self, transform: tables.Transform, dtype: DType) -> list[Result]:
        inputs = []
        for position in range(transform.axis.extent):
            self.bindings[transform.axis] = Index(position)
            inputs.append(self.result(transform.operand))
        key = (self.memory.tile, id(transform), *inputs)
        return self.fn.recall(key) or self.fn.remember(key, transformed(self.ranges, transform.matrix, inputs, dtype))
