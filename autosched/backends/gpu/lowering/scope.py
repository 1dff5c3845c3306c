"""One stage inside a kernel: its variables, where its points lie, and how an expression is written in those terms."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from autosched.backends.gpu.lowering.program import Array, For, Let, Statement
from autosched.backends.gpu.memory import packed_axes
from autosched.lowering.constants import Dimension, PackedConstants
from autosched.lowering.guards import TRUE, at_least_zero, conjunction, guard
from autosched.runtime.packing import Piece
from autosched.schedule.gpu_steps import binding_of
from autosched.schedule.nest import Nest
from autosched.schedule.rewrites import simplified
from autosched.te import ir
from autosched.te.affine import Linear, linear, of_size, within
from autosched.te.dag import Buffer, dense_strides
from autosched.te.dim import Size, maximum, product
from autosched.te.dtype import DType

Point = Mapping[ir.Axis, Linear]


@dataclass
class Memory:
    """All of a program's arrays."""

    constants: PackedConstants
    arrays: dict[str, Array] = field(default_factory=dict)
    origins: dict[str, list[Linear]] = field(default_factory=dict)
    """Where a block's region of each attached stage starts."""

    @property
    def buffers(self) -> dict[str, Buffer]:
        packed = {each.name: each for each in self.constants.buffers.values()}
        return {name: each.buffer for name, each in self.arrays.items()} | packed


def digits(number: ir.Expr, counts: Sequence[Size]) -> list[ir.Expr]:
    """The fastest first. The last is not wrapped round."""
    found = []
    for n, count in enumerate(counts):
        divisor = ir.index(maximum(count, 1))
        found.append(ir.op("mod", number, divisor) if product(counts[n + 1 :]) != 1 else number)
        number = ir.op("floordiv", number, divisor) if count != 1 else number
    return [linear(each).expr() for each in found]


def unravel(number: ir.Expr, variables: Sequence[ir.Axis]) -> list[Statement]:
    """The variables, the fastest first, from a number below the product of their extents."""
    varying = [each for each in variables if each.extent != 1]
    return list(map(Let, varying, digits(number, [each.extent for each in varying])))


def loop(var: ir.Axis, body: Iterable[Statement]) -> list[Statement]:
    return list(body) if var.extent == 1 else [For(var, tuple(body))]


def below(position: Linear, limit: Size) -> list[ir.Expr]:
    """The test, unless it always holds."""
    return [] if within(position.expr(), limit) else [at_least_zero(of_size(limit - 1) - position)]


def where(tests: Sequence[ir.Expr], value: ir.Expr, other: ir.Expr) -> ir.Expr:
    return value if (test := conjunction(tests)) is TRUE else ir.op("select", test, value, other)


class Scope:
    def __init__(self, nest: Nest, memory: Memory, thread: ir.Axis, shuffles: bool) -> None:
        self.nest, self.analysis, self.binding = nest, nest.analysis, binding_of(nest)
        self.memory, self.thread, self.shuffles = memory, thread, shuffles
        axes, binding = self.analysis.axes, self.binding
        self.tile: list[int] = binding.tile[0].tolist()
        self.repeats = [self.var(f"{axis.name}v", int(n)) for axis, n in zip(axes, binding.repeats[0])]
        self.elements = [self.var(f"{axis.name}e", int(n)) for axis, n in zip(axes, binding.register[0])]
        self.digits = [self.var(f"{axes[each.axis].name}t{each.places}", int(each.count[0])) for each in binding.digits]
        self.threads = int(binding.threads[0])
        self.own_thread = linear(ir.op("mod", thread, ir.index(self.threads)))
        self.active = below(linear(thread), self.threads)
        self.local: dict[ir.Axis, Linear] = {}
        """A point's place in the block's tile."""
        for n, axis in enumerate(axes):
            own = (linear(var) * each.places for var, each in zip(self.digits, binding.digits) if each.axis == n)
            place = sum(own, linear(self.repeats[n]) * int(binding.counts[0, n]))
            self.local[axis] = place * self.elements[n].hint + linear(self.elements[n])
        self.origin: dict[ir.Axis, Linear] = {}
        """Of that tile. Those who make its loops fill it in."""

    def var(self, name: str, extent: Size) -> ir.Axis:
        return ir.Axis(f"{self.analysis.name}_{name}", extent)

    @property
    def outputs(self) -> tuple[ir.Axis, ...]:
        """The unrolled axes that run through a thread's outputs."""
        order = sorted(range(self.analysis.spatial), key=lambda n: n == self.binding.lead)
        return tuple(axis for n in order for axis in (self.repeats[n], self.elements[n]))

    @property
    def point(self) -> dict[ir.Axis, Linear]:
        return {axis: origin + self.local[axis] for axis, origin in self.origin.items()}

    def inside(self, axes: Iterable[ir.Axis], point: Point | None = None) -> list[ir.Expr]:
        return [test for axis in axes for test in below((point or self.point)[axis], axis.extent)]

    def array(
        self, role: str, space: str, dtype: DType, shape: Sequence[int], strides: Sequence[int] | None = None
    ) -> str:
        name, label = f"{self.analysis.name}_{role}", f"{self.analysis.buffer.label}.{role}"
        steps = dense_strides(tuple(shape)) if strides is None else tuple(strides)
        self.memory.arrays[name] = Array(Buffer(name, tuple(shape), dtype, "temp", steps, label), space)
        return name

    def for_each(self, role: str, space: str, dtype: DType, axes: Sequence[ir.Axis]) -> ir.Load:
        """A new array with an element for each point of the axes, and that element."""
        varying = tuple(axis for axis in axes if axis.extent != 1)
        return ir.Load(self.array(role, space, dtype, [axis.hint for axis in varying]), varying, dtype)

    def at(self, expr: ir.Expr, point: Point | None = None) -> ir.Expr:
        """An expression of the stage at a point. That may lie past the end of an axis: every load is made safe."""
        return guard(self.placed(expr, point), self.memory.buffers)

    def placed(self, expr: ir.Expr, point: Point | None = None) -> ir.Expr:
        """Of an expression that is safe as it is."""
        origins = self.memory.origins

        def dimensions(load: ir.Load) -> list[Dimension]:
            return [Dimension(Piece(axis, 1, axis.hint), axis) for axis in packed_axes(load, self.binding)]

        def in_region(node: ir.Expr) -> ir.Expr:
            if isinstance(node, ir.Load) and node.buffer in origins:
                indices = (linear(index) - origin for index, origin in zip(node.indices, origins[node.buffer]))
                return ir.with_children(node, tuple(each.expr() for each in indices))
            return node

        packed = self.memory.constants.rewrite(expr, self.analysis, dimensions)
        placed = ir.substitute(packed, {axis: form.expr() for axis, form in (point or self.point).items()})
        return simplified(ir.rewrite(placed, in_region))
