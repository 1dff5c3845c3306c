"""A block's cooperative copy of an operand: from global memory into registers, and from there into shared memory."""

from autosched.backends.gpu.lowering.program import REGISTERS, SHARED, Assign
from autosched.backends.gpu.lowering.scope import Point, Scope, below, digits, where
from autosched.backends.gpu.memory import SharedOperand
from autosched.lowering.guards import conjunction
from autosched.te import ir
from autosched.te.affine import Linear, linear


class Copy:
    def __init__(self, scope: Scope, number: int, operand: SharedOperand) -> None:
        self._scope, self.expr = scope, operand.expr
        self._axes = [scope.analysis.axes[n] for n in operand.axes]
        sizes, width = [scope.tile[n] for n in operand.axes], int(operand.width[0])
        self._over = scope.var(f"pass{number}", int(operand.passes[0])), scope.var(f"lane{number}", width)
        vector = linear(self._over[0]) * scope.thread.hint + linear(scope.thread)
        places = [linear(each) for each in digits(vector.expr(), [sizes[-1] // width, *sizes[-2::-1]])][::-1]
        places[-1] = places[-1] * width + linear(self._over[1])
        self._local = dict(zip(self._axes, places, strict=True))
        self._needed = below(vector, int(operand.points[0]) // width)
        self._held = scope.for_each(f"next{number}", REGISTERS, self.expr.dtype, self._over)
        shape = 1 + int(scope.binding.double[0]), *sizes
        strides = int(operand.size[0]), *operand.strides[0, operand.axes].tolist()
        self._shared = scope.array(f"shared{number}", SHARED, self.expr.dtype, shape, strides)

    def fetch(self, round_origin: Point) -> Assign:
        """Terms past the end of the reduction are zeros."""
        scope, origin = self._scope, {**self._scope.origin, **round_origin}
        point = {axis: origin[axis] + place for axis, place in self._local.items()}
        terms = [axis for axis in self._axes if axis in round_origin]
        value = where(scope.inside(terms, point), scope.at(self.expr, point), ir.const(0, self.expr.dtype))
        return Assign((self._held,), (value,), self._over)

    def commit(self, side: Linear) -> Assign:
        return Assign((self.read(side, self._local),), (self._held,), self._over, conjunction(self._needed))

    def read(self, side: Linear, local: Point) -> ir.Load:
        """From one of the two buffers, at a place in the block's tile."""
        return ir.Load(self._shared, (side.expr(), *(local[axis].expr() for axis in self._axes)), self.expr.dtype)
