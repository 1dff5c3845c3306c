"""Sorting by a heap of positions, in the result's own memory. Its root is the one that comes last.

The first k of n keys take n comparisons with the root, and log k steps for each key that beats it. No two positions
compare as equal, which makes the order stable.
"""

from autosched.lowering.loops import Body, Let, Put, When, While
from autosched.lowering.procedure import Procedure, counted
from autosched.te import ir, sweeps
from autosched.te.dim import minimum
from autosched.te.indices import checked_indices

_HOLE, _LEFT = ir.Operand(0, ir.INDEX), ir.Operand(1, ir.INDEX)
_ZERO, _ONE = ir.index(0), ir.index(1)


class HeapSort:
    def __init__(self, procedure: Procedure) -> None:
        self._procedure, self._slot, sweep = procedure, procedure.result, procedure.sweep
        [self._axis], [self._key] = sweep.axes, sweep.reduction.sources
        self._count = minimum(sweep.count, self._axis.extent)

    def statements(self) -> Body:
        procedure, checks = self._procedure, Body()
        if checked_indices(self._key, procedure.buffers):  # Once, beforehand: the heap must stay whole.
            checks = procedure.for_terms(
                lambda group: procedure.checked([ir.substitute(self._key, group[0].at)], lambda _: ())
            )
        any_wanted = ir.op("lt", _ZERO, ir.index(self._count))
        return (*checks, When(any_wanted, (*self._first_heap(), *self._select(), *self._take_apart())))

    def _first_heap(self) -> Body:
        slot, number, parent = self._slot_var("slot"), self._slot_var("number"), self._position_var("parent")
        count, parents = ir.index(self._count), self._count // 2
        sift = Let(parent, ir.op("sub", ir.index(parents - 1), number)), *self._sift(parent, parent, count)
        return (
            counted(slot, _ZERO, count, (Put((self._slot(slot),), (slot,)),)),
            counted(number, _ZERO, ir.index(parents), sift),
        )

    def _select(self) -> Body:
        """Each later key takes the root's place if it comes before it."""
        if self._count == self._axis.extent:
            return ()
        count, worst = ir.index(self._count), ir.Operand(2, self._key.dtype)
        root, later = self._position_var("root"), self._position_var("later")
        note_root = Let(root, self._slot(_ZERO)), Put((worst,), (self._key_at(root),))
        replace = When(self._precedes(self._key_at(later), worst), (*self._sift(later, _ZERO, count), *note_root))
        return (*note_root, counted(later, count, ir.index(self._axis.extent), (replace,)))

    def _take_apart(self) -> Body:
        """The root moves behind the heap, which shrinks."""
        number, size, item = self._slot_var("number"), self._slot_var("size"), self._position_var("item")
        last = ir.index(self._count - 1)
        lets = Let(size, ir.op("sub", last, number)), Let(item, self._slot(size))
        move = Put((self._slot(size),), (self._slot(_ZERO),))
        return (counted(number, _ZERO, last, (*lets, move, *self._sift(item, _ZERO, size))),)

    def _sift(self, item: ir.Axis, start: ir.Expr, size: ir.Expr) -> Body:
        """Put the item into the heap's slot `start`, or as far below as it belongs."""
        hole, left, right, child = map(self._slot_var, ("hole", "left", "right", "child"))
        a, b, later = map(self._position_var, ("a", "b", "later"))
        is_right = self._comes_before(a, b)

        def left_of(slot: ir.Expr) -> ir.Expr:
            return ir.op("add", ir.op("add", slot, slot), _ONE)

        step = (
            Let(hole, _HOLE),
            Let(left, _LEFT),
            Let(right, ir.op("min", ir.op("add", left, _ONE), ir.op("sub", size, _ONE))),
            Let(a, self._slot(left)),
            Let(b, self._slot(right)),
            Let(child, ir.op("select", is_right, right, left)),
            Let(later, ir.op("select", is_right, b, a)),
            Put((_LEFT,), (size,)),
            When(
                self._comes_before(item, later),
                (Put((self._slot(hole), _HOLE, _LEFT), (later, child, left_of(child))),),
            ),
        )
        descent = Put((_HOLE, _LEFT), (start, left_of(start))), While(ir.op("lt", _LEFT, size), step)
        return (*descent, Let(hole, _HOLE), Put((self._slot(hole),), (item,)))

    def _comes_before(self, a: ir.Axis, b: ir.Axis) -> ir.Expr:
        x, y = self._key_at(a), self._key_at(b)
        return ir.op("or", self._precedes(x, y), ir.op("and", ir.op("lt", a, b), ir.op("not", self._precedes(y, x))))

    def _precedes(self, x: ir.Expr, y: ir.Expr) -> ir.Expr:
        """Strictly. NaN is the largest."""
        low, high = (y, x) if sweeps.is_descending(self._procedure.sweep) else (x, y)
        if not x.dtype.is_float:
            return ir.op("lt", low, high)
        return ir.op("and", ir.op("not", ir.op("le", high, low)), ir.op("eq", low, low))

    def _key_at(self, position: ir.Axis) -> ir.Expr:
        return self._procedure.safe(ir.substitute(self._key, {self._axis: position}))

    def _slot_var(self, role: str) -> ir.Axis:
        return self._procedure.var(role, self._procedure.sweep.count)

    def _position_var(self, role: str) -> ir.Axis:
        return self._procedure.var(role, self._axis.extent)
