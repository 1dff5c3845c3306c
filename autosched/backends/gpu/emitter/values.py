"""One unrolled statement: its expressions at each of its points. What several points share is computed once."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, reduce

from autosched.backends.gpu.emitter import indices
from autosched.backends.gpu.emitter.accesses import Accesses, Pointer
from autosched.backends.gpu.emitter.arithmetic import operate, plain_dot
from autosched.backends.gpu.emitter.indices import Index
from autosched.backends.gpu.emitter.writer import Value, Writer, c_type, constant, is_narrow
from autosched.backends.gpu.lowering.program import GLOBAL, REGISTERS, STACK, TABLE, Array, Assign
from autosched.backends.gpu.memory import VECTOR_BYTES
from autosched.target.dots import DOTS
from autosched.te import dim, ir
from autosched.te.affine import bounds, linear, reads_data
from autosched.te.dim import Size
from autosched.te.dtype import BOOL
from autosched.te.words import elements_read, in_words

_Key = tuple[ir.Expr, tuple[int, ...]]
"""An expression, and the coordinates that its value depends on."""

_ALWAYS = constant(True, BOOL)
_LARGEST_FACTOR = 1 << 40  # of an index. Integers with larger ones are meant to wrap


@dataclass(frozen=True)
class Context:
    """What a kernel's statements have in common."""

    writer: Writer
    arrays: Mapping[str, Array]
    names: Mapping[str, str]
    """Of the arrays, in C."""
    alignments: Mapping[str, int]
    symbols: Mapping[str, Value]
    variables: dict[ir.Axis, Index]


class Values:
    def __init__(self, context: Context) -> None:
        self._context, self._writer, self._accesses = context, context.writer, Accesses(context.writer)
        self._point: dict[ir.Axis, int] = {}
        self._changing: frozenset[ir.Expr] = frozenset()
        self._values: dict[_Key, Value] = {}
        self._indices: dict[_Key, Index] = {}
        self._offsets: dict[_Key, Index] = {}

    def assign(self, statement: Assign) -> None:
        written = {each.buffer for each in statement.targets}
        nodes = (node for value in statement.values for node in ir.walk(value))
        self._changing = frozenset(each for each in nodes if any(x.buffer in written for x in ir.loads(each)))
        for point in itertools.product(*(range(axis.hint) for axis in statement.over)):
            self._point = dict(zip(statement.over, point, strict=True))
            if (mask := self.value(statement.test)).known is False:
                continue
            values = list(map(self.value, statement.values))
            if statement.instruction:
                arguments = ", ".join(map(str, [*map(self.value, statement.targets), *values]))
                self._writer.line(f"{statement.instruction}({arguments});")
                continue
            if values[1:]:  # All are read before any is written.
                values = [self._writer.let(x.text, x.dtype, x) if x.mutable else x for x in values]
            for target, value in zip(statement.targets, values, strict=True):
                self._store(target, value, mask)
        self._accesses.complete()

    def alone(self, node: ir.Expr) -> Value:
        """Of a statement that has only this expression. Later statements do not change it."""
        value = self._operand(node)
        self._accesses.complete()
        return self._writer.let(value.text, value.dtype, value) if value.mutable else value

    def _store(self, target: ir.Load, value: Value, mask: Value) -> None:
        if self._context.arrays[target.buffer].space in (REGISTERS, STACK):
            assert mask.known
            self._writer.line(f"{self._load(target, mask)} = {value};")
        else:
            self._accesses.store(self._pointer(target), self._offset(target), mask, value)

    def _key(self, node: ir.Expr) -> _Key:
        free = self._point if node in self._changing else node.free
        return node, tuple([self._point.get(axis, -1) for axis in free])

    def value(self, node: ir.Expr) -> Value:
        if (key := self._key(node)) not in self._values:
            self._values[key] = self._compute(node)
        return self._values[key]

    def _compute(self, node: ir.Expr) -> Value:
        writer = self._writer
        match node:
            case ir.Const():
                return constant(node.value, node.dtype)
            case ir.Axis() | ir.Extent():
                return indices.value_of(writer, self.index(node))
            case ir.Load():
                return self._load(node, _ALWAYS)
            case ir.Reduce():
                return self._reduce(node)
            case ir.Op(kind="masked", args=(test, ir.Load() as load, other)):
                if (mask := self.value(test)).known is not None:
                    return self.value(load if mask.known else other)
                loaded = self._load(load, mask)
                is_zero = other is ir.const(0, node.dtype) and loaded.known is None
                return loaded if is_zero else operate(writer, "select", node.dtype, mask, loaded, self.value(other))
            case ir.Op(kind="select", args=(test, then, other)) if (known := self.value(test).known) is not None:
                return self.value(then if known else other)
            case ir.Op(kind="mul" | "fma", args=(a, b, *addend)) if node.dtype.is_float:
                return self._product(a, b, *map(self.value, addend))
            case ir.Op(kind="shuffle", args=(x, distance)):
                own = replace(self.value(x), mutable=True)
                return writer.let(f"shuffle({own}, {self.value(distance)})", node.dtype, own)
            case ir.Op(kind=kind, args=(a, b)) if kind in ir.COMPARISONS and _is_index(a) and _is_index(b):
                return indices.compare(writer, kind, self.index(b) + self.index(a) * -1)
            case ir.Op(kind=kind, args=args) if kind in DOTS:
                return plain_dot(writer, DOTS[kind], node.dtype, *map(self.value, args))
            case ir.Op(kind=kind, args=args):
                return operate(writer, kind, node.dtype, *map(self._operand, args))
        raise AssertionError(node)

    def _operand(self, node: ir.Expr) -> Value:
        """An index comes with its range."""
        return indices.value_of(self._writer, self.index(node)) if _is_index(node) else self.value(node)

    def _product(self, a: ir.Expr, b: ir.Expr, addend: Value | None = None) -> Value:
        """A table's zero removes its term, whatever the other factor is."""
        writer, dtype = self._writer, a.dtype
        without = addend or constant(0, dtype)
        entries = [self.value(each) for each in (a, b) if isinstance(each, ir.Load) and self._is_table(each)]
        if any(each.known == 0 for each in entries):
            return without
        x, y = sorted((self.value(a), self.value(b)), key=lambda each: each.known is None)
        if addend is None or addend.known == 0:
            result = y if x.known == 1 else operate(writer, "mul", dtype, x, y)
        elif x.known in (1, -1):
            result = operate(writer, "add" if x.known == 1 else "sub", dtype, addend, y)
        else:
            result = writer.let(f"fma({x}, {y}, {addend})", dtype, x, y, addend)
        for entry in (each for each in entries if each.known is None):
            result = writer.let(f"{entry} == 0 ? {without} : {result}", dtype, without, result)
        return result

    def _is_table(self, load: ir.Load) -> bool:
        return self._context.arrays[load.buffer].space == TABLE

    def _reduce(self, node: ir.Reduce) -> Value:
        """A small one, unrolled."""
        totals, outer = [constant(each.value, each.dtype) for each in node.identity], self._point
        for point in itertools.product(*(range(axis.hint) for axis in node.axes)):
            self._point = outer | dict(zip(node.axes, point, strict=True))
            match node.sources:
                case [ir.Op(kind="mul", args=(a, b))] if node.kind == "add" and node.dtype.is_float:
                    totals = [self._product(a, b, totals[0])]
                case _:
                    inner, operands = Values(self._context), [*totals, *map(self.value, node.sources)]
                    inner._values = {(ir.Operand(n, each.dtype), ()): each for n, each in enumerate(operands)}
                    totals = list(map(inner.value, node.combine))
        self._point = outer
        return totals[node.pick]

    def _load(self, load: ir.Load, mask: Value) -> Value:
        array, name = self._context.arrays[load.buffer], self._context.names[load.buffer]
        if array.space in (REGISTERS, STACK):
            return Value(f"{name}[{self._offset(load).offset}]", load.dtype, mutable=True)
        if array.space == TABLE:
            if not (offset := self._offset(load)).terms:
                inside = 0 <= offset.offset < len(array.buffer.values)
                return constant(array.buffer.values[offset.offset] if inside else 0, load.dtype)
            entry = f"{name}[{indices.text_of(self._writer, offset)}]"
            return self._writer.let(entry if mask.known else f"{mask} ? {entry} : 0", load.dtype)
        pointer = self._pointer(load)
        if pointer.alignment >= load.dtype.itemsize or elements_read(array.buffer, load) == 1:
            return self._accesses.load(pointer, self._offset(load), mask)
        # A word that is not aligned is put together from its elements.
        count, narrow = elements_read(array.buffer, load), array.buffer.dtype
        start, pointer = self._offset(load) * count, pointer._replace(name=name, dtype=narrow)
        parts = [self._accesses.load(pointer, start + Index((), n), mask) for n in range(count)]
        text = " | ".join(f"(u32)(u{narrow.bits}){each} << {n * narrow.bits}" for n, each in enumerate(parts))
        return self._writer.let(text, load.dtype)

    def _pointer(self, load: ir.Load) -> Pointer:
        array, name = self._context.arrays[load.buffer], self._context.names[load.buffer]
        space = "GLOBAL" if array.space == GLOBAL else "LOCAL"
        if load.dtype != array.buffer.dtype:
            name = f"(({space} const {c_type(load.dtype)}*){name})"
        return Pointer(name, space, load.dtype, self._context.alignments.get(load.buffer, VECTOR_BYTES))

    def _offset(self, load: ir.Load) -> Index:
        if (key := (load, tuple([self._point.get(axis, -1) for axis in load.free]))) not in self._offsets:
            buffer, plain = in_words(self._context.arrays[load.buffer].buffer, load)
            parts = (
                self.index(each) * n if isinstance(n, int) else self._times(self.index(each), self.size(n))
                for each, n in zip(plain.indices, buffer.strides, strict=True)
            )
            self._offsets[key] = sum(parts, Index())
        return self._offsets[key]

    def _times(self, a: Index, b: Index) -> Index:
        return indices.multiply(self._writer, a, b)

    def index(self, node: ir.Expr) -> Index:
        if (key := self._key(node)) not in self._indices:
            form = linear(node)
            self._indices[key] = sum((self._atom(atom) * c for atom, c in form.terms), Index((), form.offset))
        return self._indices[key]

    def _atom(self, node: ir.Expr) -> Index:
        match node:
            case ir.Axis():
                return Index((), self._point[node]) if node in self._point else self._context.variables[node]
            case ir.Extent():
                return self.size(node.size)
            case ir.Op(kind="floordiv" | "mod" as kind, args=(a, ir.Const(value=int(k)))) if k > 0 and _is_index(a):
                return indices.divide(self._writer, kind, self.index(a), k)
            case ir.Op(kind="mul", args=(a, b)) if _is_index(a) and _is_index(b):
                return self._times(self.index(a), self.index(b))
        return Index.of(self.bounded(self.value(node), bounds(linear(node))))

    def bounded(self, value: Value, within: dim.Interval) -> Value:
        if value.known is not None or is_narrow(value.range):
            return value
        if is_narrow(within):
            return self._writer.let(f"(int){value}", ir.INDEX, value, within=within)
        return replace(value, range=within)

    def size(self, size: Size) -> Index:
        def atom(each: dim.Atom) -> Index:
            if isinstance(each, dim.Symbol):
                return Index.of(self._context.symbols[each.name])
            args = (indices.value_of(self._writer, self.size(arg)) for arg in each.args)
            within = dim.interval(dim.polynomial([((each,), 1)]))
            return Index.of(self.bounded(operate(self._writer, each.kind, ir.INDEX, *args), within))

        return sum((reduce(self._times, map(atom, atoms), Index((), c)) for atoms, c in dim.terms_of(size)), Index())


@lru_cache(maxsize=1 << 12)
def _is_index(node: ir.Expr) -> bool:
    if node.dtype != ir.INDEX or reads_data(node) or any(isinstance(each, ir.Operand) for each in ir.walk(node)):
        return False
    constants = (each.value for each in ir.walk(node) if isinstance(each, ir.Const))
    return all(abs(each) < _LARGEST_FACTOR for each in constants)
