"""Ask for data before it is needed: the three transformations of the step `Prefetch`."""

from collections.abc import Sequence
from dataclasses import replace

from autosched.lowering.loops import Fetch, Loop, RegisterTile, Span
from autosched.lowering.program import LoopProgram
from autosched.te import ir
from autosched.te.affine import Linear, flat_index, linear
from autosched.te.dag import Buffer
from autosched.te.dim import hint

_NEAR_BYTES = 1024
_STREAMED_BYTES = 4096  # Weights that are used once pass so fast that it takes more to cover the memory's latency.
_LEAST_ITERATIONS_AHEAD = 4


def prefetch_epilogue(tile: RegisterTile) -> RegisterTile:
    """Fetch what the epilogue will read and write. Not a bias, say, which neighbouring tiles have fetched.

    acc = ...; y[i] = acc + z[i]   →   prefetch z[i], y[i]; acc = ...; y[i] = acc + z[i]
    """
    if not tile.nest.prefetches.epilogue[0]:
        return tile
    return replace(tile, prefetches=tuple(access.loads[0] for access in tile.nest.analysis.streamed_by_epilogue))


def prefetch_next_region(tile: RegisterTile) -> RegisterTile:
    """An attached stage without a reduction fetches the next region of the arguments that have its shape.

    t[i, j] = exp(x[i, j])   →   prefetch x[i + rows, j], y[i + rows, j]; t[i, j] = exp(x[i, j])
    """
    wanted = tile.nest.prefetches
    partial = [span for span, size in zip(tile.spans, tile.nest.extent[0]) if size < span.axis.hint]
    if tile.accumulate or not (partial and (wanted.near[0] or wanted.far[0])):
        return tile
    indices = tuple(ir.op("add", span.axis, span.length if span is partial[-1] else ir.index(0)) for span in tile.spans)
    loads = tuple(ir.Load(arg.name, indices, arg.dtype) for arg in tile.nest.analysis.alike)
    return replace(tile, prefetches=loads, near=bool(wanted.near[0]))


def prefetch_constant(program: LoopProgram) -> LoopProgram:
    """A reduction fetches its largest constant, which in a large network comes from memory.

    for r: acc += x[r] * w[j, r]   →   for r: prefetch w[j, r + 256] (near), w[j + 1, r] (far); acc += x[r] * w[j, r]
    """
    packed = {name: each.buffer for name, each in program.storage.items() if each.packed}

    def change(tile: RegisterTile) -> RegisterTile:
        part, near, far = tile.accumulate, tile.nest.prefetches.near[0], tile.nest.prefetches.far[0]
        loads = [load for load in ir.loads(part.reduce) if load.buffer in packed] if part and (near or far) else []
        if not (part and part.loops and loads):
            return tile
        outer, inner = tile.tiling[: -len(part.loops)], tile.tiling[-len(part.loops) :]
        (buffer, address, width), *others = (
            _stride_of(tile, load, packed[load.buffer]) for load in sorted(loads, key=lambda x: -packed[x.buffer].size)
        )
        if width <= 0:
            return tile
        is_streamed = tile.nest.analysis.streams_weights
        ahead = max(
            (_STREAMED_BYTES if is_streamed else _NEAR_BYTES) // buffer.itemsize, _LEAST_ITERATIONS_AHEAD * width
        )
        fetches = [
            Fetch(own.name, (start + Linear((), ahead * step // width)).expr(), step, near=True)
            for own, start, step in [(buffer, address, width), *others * is_streamed]
            if near and step > 0
        ]
        fetches += [_next_block(buffer.name, address, width, outer, inner, tile.spans)] if far else []
        return replace(tile, accumulate=replace(part, fetches=tuple(fetches)))

    return program.map_tiles(change)


def _stride_of(tile: RegisterTile, load: ir.Load, buffer: Buffer) -> tuple[Buffer, Linear, int]:
    """The address of a register tile's first element, and how far a pass of its innermost loop moves that."""
    assert tile.accumulate
    flat = flat_index(load.indices, buffer.hinted_strides)
    unrolled = {span.element for span in tile.span_of.values()} | (load.free - tile.accumulate.reduce.free)
    address = Linear(tuple(term for term in flat.terms if term[0] not in unrolled), flat.offset)
    return buffer, address, address.coefficient(tile.tiling[-1].var)


def _next_block(
    buffer: str, address: Linear, width: int, loops: Sequence[Loop], inner: Sequence[Loop], spans: Sequence[Span]
) -> Fetch:
    """The register tiles that share one block of the constant each fetch a slice of the next, at an even rate.

    `address` is that of a register tile's first element. `loops` are around the tile, and `inner` are its reduction's.
    """
    block = _at_start(address.expr(), inner)
    moving = [n for n, loop in enumerate(loops) if loop.var in _at_start(block, loops[n + 1 :]).free]
    count = moving[-1] + 1 if moving else 0
    tile, tiles = _position(loops[count:])
    iteration, iterations = _position(inner)
    following: ir.Expr = ir.op("add", block, ir.index(iterations * width))
    for n, loop in enumerate(loops[:count]):
        advanced = ir.op("add", loop.var, ir.index(loop.step))
        candidate = ir.substitute(_at_start(block, loops[n + 1 :]), {loop.var: advanced})
        following = ir.op("select", ir.op("lt", advanced, loop.stop), candidate, following)
    sharing = [span for span in spans if any(loop.var is span.counter for loop in loops[count:])]
    if len(sharing) == 1 and sharing[0].axis.is_open:
        before, own, rows = _rows(sharing[0], loops[count])
        start = ir.op("floordiv", (before * (iterations * width)).expr(), rows)
        step = ir.op("floordiv", (own * width + linear(rows) - Linear((), 1)).expr(), rows)
        offset = ir.op("add", ir.op("add", following, start), ir.op("mul", iteration.expr(), step))
        return Fetch(buffer, offset, min(width, -(-3 * width // (2 * tiles))), near=False)  # also for fewer rows
    share = -(-width // tiles)
    return Fetch(buffer, (linear(following) + (tile * iterations + iteration) * share).expr(), share, near=False)


def _rows(span: Span, outermost: Loop) -> tuple[Linear, Linear, ir.Expr]:
    """Along an open axis each tile's slice goes by its rows, as a short last tile has less time for it.

    Gives those before this tile, its own, and all that the loop covers.
    """
    first, position = linear(outermost.start) * span.width, linear(span.counter) * span.width
    end = linear(ir.op("min", (linear(outermost.stop) * span.width).expr(), span.length))
    own = ir.op("min", (end - position).expr(), ir.index(span.width))
    return position - first, linear(own), (end - first).expr()


def _at_start(expr: ir.Expr, loops: Sequence[Loop]) -> ir.Expr:
    for loop in reversed(loops):
        expr = ir.substitute(expr, {loop.var: loop.start})
    return expr


def _position(loops: Sequence[Loop]) -> tuple[Linear, int]:
    """The number of the current iteration of nested loops, and how many there are."""
    position, total = Linear(), 1
    for loop in loops:
        own = ir.op("floordiv", ir.op("sub", loop.var, loop.start), ir.index(max(hint(loop.step), 1)))
        position, total = position * loop.trips + linear(own), total * loop.trips
    return position, total
