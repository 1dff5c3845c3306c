"""Rearrange each constant into the order in which a nest's loops read it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from autosched.lowering.loops import RegisterTile, Storage
from autosched.lowering.program import LoopProgram
from autosched.runtime.packing import Packing, Part, Piece, packing_of
from autosched.schedule.analysis import StageAnalysis
from autosched.te import ir
from autosched.te.affine import linear
from autosched.te.dag import Buffer, dense_strides


@dataclass(frozen=True, slots=True)
class Dimension:
    """Of a packed copy, with the index at which it is read."""

    piece: Piece
    index: ir.Expr


Layouts = Mapping[str, tuple[Part, ...]]
"""By the names of constants that are indexed by data."""


class PackedConstants:
    """The copies that a program reads. One that is indexed by data keeps its layout, or gets one of `layouts`."""

    def __init__(self, layouts: Layouts) -> None:
        self._layouts = layouts
        self.buffers: dict[Packing, Buffer] = {}

    def rewrite(
        self, expr: ir.Expr, analysis: StageAnalysis, dimensions: Callable[[ir.Load], list[Dimension]]
    ) -> ir.Expr:
        definition, layouts = analysis.definition, self._layouts

        def read(load: ir.Load, pieces: tuple[Piece, ...] | None, indices: tuple[ir.Expr, ...]) -> ir.Load:
            source = definition.by_name[load.buffer]
            stored = ir.Load(load.buffer, load.indices, source.dtype) if pieces is None else load  # not in words
            packing, label = packing_of(definition, stored, pieces), source.label + ".packed" * (pieces is not None)
            name, shape = f"p{len(self.buffers)}", packing.shape
            new = Buffer(name, shape, stored.dtype, "constant", dense_strides(shape), label)
            return ir.Load(self.buffers.setdefault(packing, new).name, indices, load.dtype)

        def packed(load: ir.Load) -> ir.Load:
            dims = dimensions(whole := analysis.with_parts(load))
            own = {} if whole is load else {whole.indices[0]: load.indices[0]}
            indices = tuple(ir.substitute(dim.index, own) for dim in dims)
            return read(whole, tuple(dim.piece for dim in dims), indices or (ir.index(0),))

        def laid_out(load: ir.Load, parts: tuple[Part, ...]) -> ir.Load:
            axes = tuple(ir.Axis(f"d{dim}", extent) for dim, extent in enumerate(definition.by_name[load.buffer].shape))
            indices = (ir.op("floordiv", load.indices[dim], ir.index(step)) for dim, step, _ in parts)
            return read(
                ir.Load(load.buffer, axes, load.dtype),
                tuple(Piece(axes[dim], step, count) for dim, step, count in parts),
                tuple(ir.op("mod", index, ir.index(part.positions)) for index, part in zip(indices, parts)),
            )

        def plain(node: ir.Expr) -> ir.Expr:
            if isinstance(node, ir.Load) and node.buffer in layouts:
                return laid_out(node, layouts[node.buffer])
            if isinstance(node, ir.Load) and node.buffer in definition.constant_names:
                return node if definition.by_name[node.buffer].role == "table" else read(node, None, node.indices)
            return node

        if not definition.constant_names:
            return expr
        loads = {load: packed(load) for load in ir.loads(expr) if analysis.packs(load)}
        return ir.rewrite(ir.substitute(expr, loads), plain)


def pack_constants(program: LoopProgram, layouts: Layouts) -> LoopProgram:
    """Read each constant from a packed copy.

    w[r, j]   →   w.packed[j.tile, r, j.element]
    """
    constants = PackedConstants(layouts)

    def change(tile: RegisterTile) -> RegisterTile:
        return tile.map(lambda expr: constants.rewrite(expr, tile.nest.analysis, lambda load: _dimensions(load, tile)))

    program = program.map_tiles(change)
    storage = {
        buffer.name: Storage(buffer, packed=bool(packing.pieces) and packing.load.buffer not in layouts)
        for packing, buffer in constants.buffers.items()
    }
    return replace(program, storage=storage, packings=tuple(constants.buffers))


def _dimensions(load: ir.Load, tile: RegisterTile) -> list[Dimension]:
    """Those of the packed copy, each with its index in the loops' variables."""
    nest, analysis, spans = tile.nest, tile.nest.analysis, tile.span_of
    in_loop = analysis.reduction is not None and load in map(analysis.with_parts, ir.loads(analysis.reduction))
    loops = [analysis.axes[n] for n in nest.order[0, nest.outer_loops :]]
    vector = None if nest.vector is None else analysis.axes[nest.vector]
    outer, inner = [], []
    for axis in [*analysis.stage.axes, *loops]:
        if axis not in load.free:
            continue
        span, size = spans[axis], spans[axis].width
        aligned = nest.bounds[analysis.axes.index(axis)].align[0] % size == 0
        if in_loop and aligned:
            number = ir.op("add", ir.op("floordiv", span.origin, ir.index(size)), span.counter)
            outer.append(Dimension(Piece(axis, size, -(-axis.hint // size)), number))
            inner.append(Dimension(Piece(axis, 1, size), span.element))
        else:
            (inner if axis is vector else outer).append(Dimension(Piece(axis, 1, axis.hint), span.position.expr()))
    inner.sort(key=lambda each: (each.piece.axis is vector, each.piece.axis in analysis.stage.axes))
    unrolled = sorted(load.free - set(analysis.axes), key=lambda axis: axis.name)
    return _joined([*outer, *(Dimension(Piece(axis, 1, axis.hint), axis) for axis in unrolled), *inner])


def _joined(dimensions: list[Dimension]) -> list[Dimension]:
    """Merge neighbouring dimensions of one axis. No byte moves, and more schedules share a packing."""
    joined: list[Dimension] = []
    for each in dimensions:
        piece = each.piece
        if joined and joined[-1].piece.axis is piece.axis:
            index = (linear(joined.pop().index) * piece.count + linear(each.index)).expr()
            joined.append(Dimension(Piece(piece.axis, 1, piece.axis.hint), index))
        elif piece.count > 1:
            joined.append(each)
    return joined
