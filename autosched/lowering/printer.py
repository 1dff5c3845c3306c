"""A loop program as pseudo-code."""

from collections.abc import Iterator, Mapping, Sequence

from autosched.lowering.loops import For, Let, Loop, Phase, Put, RegisterTile, Span, Statement, Storage, When
from autosched.te import ir
from autosched.te.dim import Size
from autosched.te.dtype import BOOL
from autosched.te.printer import show

_LONGEST_FORMULA = 40


class Printer:
    def __init__(self, storage: Mapping[str, Storage]) -> None:
        self._storage = storage
        self._names: dict[Size, str] = {}

    def text(self, phases: Sequence[Phase]) -> str:
        lines = []
        for each in self._storage.values():
            buffer = each.buffer
            where = "" if buffer.role != "temp" else " per thread" if each.slot is None else " shared"
            lines.append(f"{buffer.printed}: {buffer.role} {buffer.dtype}{list(buffer.shape)}{where}")
        declarations, lines = lines, []
        for phase in phases:
            lines.append(f"parallel for {phase.chunk.name} in range({self._size(phase.chunk.extent)}):")
            lines += self._lines(phase.body, "  ")
        return "\n".join([*declarations, *(f"{name} = {size}" for size, name in self._names.items()), *lines])

    def _size(self, size: Size) -> str:
        """A long formula gets a name."""
        if len(str(size)) <= _LONGEST_FORMULA:
            return str(size)
        return self._names.setdefault(size, f"size{len(self._names)}")

    def _show(self, expr: ir.Expr) -> str:
        long = (
            node for node in ir.walk(expr) if isinstance(node, ir.Extent) and self._size(node.size) != str(node.size)
        )
        expr = ir.substitute(expr, {node: ir.Axis(self._size(node.size), 0) for node in long})
        return show(expr, lambda name: self._storage[name].buffer.printed)

    def _header(self, loop: Loop) -> str:
        step = f", {self._size(loop.step)}" if loop.step != 1 else ""
        blocks = f"  # summed in blocks of {', '.join(map(str, loop.blocks))}" if loop.blocks else ""
        return f"for {loop.var.name} in range({self._show(loop.start)}, {self._show(loop.stop)}{step}):{blocks}"

    def _lines(self, body: tuple[Statement, ...], indent: str) -> Iterator[str]:
        for statement in body:
            match statement:
                case For(loop=loop):
                    yield indent + self._header(loop)
                    yield from self._lines(statement.body, indent + "  ")
                case Let(var=var, value=value):
                    yield f"{indent}{var.name} = {self._show(value)}"
                case Put(targets, values):
                    yield f"{indent}{', '.join(map(self._show, targets))} = {', '.join(map(self._show, values))}"
                case When(test, inner):
                    yield f"{indent}{type(statement).__name__.lower()} {self._show(test)}:"
                    yield from self._lines(inner, indent + "  ")
                case RegisterTile(interior=(test, interior)):
                    yield f"{indent}if {self._show(test)}:"
                    yield from self._tile(interior, indent + "  ")
                    yield f"{indent}else:"
                    yield from self._tile(statement, indent + "  ")
                case RegisterTile():
                    yield from self._tile(statement, indent)

    def _tile(self, tile: RegisterTile, indent: str) -> Iterator[str]:
        def unrolled(spans: tuple[Span, ...]) -> str:
            parts = [
                f"{span.element.name}:{span.element.extent}"
                + f" in vectors of {tile.nest.lanes}" * (span.element is tile.vector)
                + f" (last {span.tail})" * bool(span.tail)
                for span in spans
                if span.width > 1
            ]
            return f"  # unrolled {', '.join(parts)}" if parts else ""

        if tile.sweep:
            yield f"{indent}sweep:{unrolled(tile.spans)}"
            yield from self._lines(tile.sweep, indent + "  ")
            return
        yield from (f"{indent}prefetch {self._show(load)}" for load in tile.prefetches)
        value = tile.value
        if part := tile.accumulate:
            value = ir.substitute(value, {ir.Operand(0, part.reduce.dtype): ir.Axis("acc", 0)})
            yield f"{indent}acc = {', '.join(map(self._show, part.reduce.identity))}"
            inner = indent
            for loop in part.loops:
                yield inner + self._header(loop)
                inner += "  "
            for fetch in part.fetches:
                yield f"{inner}prefetch {self._show(ir.Load(fetch.buffer, (fetch.offset,), BOOL))}"
            sources = ", ".join(map(self._show, part.reduce.sources))
            yield f"{inner}acc = {part.reduce.kind or 'combine'}(acc, {sources}){unrolled(tile.spans + part.spans)}"
            if part.first and part.last:
                target = self._show(tile.target)
                yield f"{indent}if not ({self._show(part.first)}): acc = {part.reduce.kind or 'combine'}(acc, {target})"
                yield f"{indent}if not ({self._show(part.last)}): {target} = acc; continue"
        yield f"{indent}{self._show(tile.target)} = {self._show(value)}{unrolled(tile.spans)}"
