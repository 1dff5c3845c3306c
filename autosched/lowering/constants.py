"""Rearrange each constant into the order in which a nest's loops read it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from autosched.lowering.loops import RegisterTile, Storage
from autosched.lowering.program import LoopProgram
from autosched.runtime.packing import Packing, Part, Piece, packing_of
from autosched.te import ir
from autosched.te.affine import linear
from autosched.te.dag import Buffer, dense_strides


@dataclass(frozen=True, slots=True)
class _Dimension:
    piece: Piece
    index: ir.Expr


Layouts = Mapping[str, tuple[Part, ...]]
"""By the names of constants that are indexed by data."""


def pack_constants(program: LoopProgram, layouts: Layouts) -> LoopProgram:
    """Read each constant from a packed copy. One that is indexed by data keeps its layout, or gets one of `layouts`.

    w[r, j]   →   w.packed[j.tile, r, j.element]
    """
    buffers: dict[Packing, Buffer] = {}

    def change(tile: RegisterTile) -> RegisterTile:
        analysis, definition = tile.nest.analysis, tile.nest.analysis.definition

        def read(load: ir.Load, pieces: tuple[Piece, ...] | None, indices: tuple[ir.Expr, ...]) -> ir.Load:
            source = definition.by_name[load.buffer]
            stored = ir.Load(load.buffer, load.indices, source.dtype) if pieces is None else load  # not in words
            packing, label = packing_of(definition, stored, pieces), source.label + ".packed" * (pieces is not None)
            new = Buffer(
                f"p{len(buffers)}", packing.shape, stored.dtype, "constant", dense_strides(packing.shape), label
            )
            return ir.Load(buffers.setdefault(packing, new).name, indices, load.dtype)

        def packed(load: ir.Load) -> ir.Load:
            dims = _dimensions(load, tile)
            return read(load, tuple(dim.piece for dim in dims), tuple(dim.index for dim in dims) or (ir.index(0),))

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

        def rewrite(expr: ir.Expr) -> ir.Expr:
            loads = {load: packed(load) for load in ir.loads(expr) if analysis.packs(load)}
            return ir.rewrite(ir.substitute(expr, loads), plain)

        return tile.map(rewrite) if definition.constant_names else tile

    program = program.map_tiles(change)
    storage = {
        buffer.name: Storage(buffer, packed=bool(packing.pieces) and packing.load.buffer not in layouts)
        for packing, buffer in buffers.items()
    }
    return replace(program, storage=storage, packings=tuple(buffers))


def _dimensions(load: ir.Load, tile: RegisterTile) -> list[_Dimension]:
    """Those of the packed copy, each with its index in the loops' variables."""
    nest, analysis, spans = tile.nest, tile.nest.analysis, tile.span_of
    in_loop = analysis.reduction is not None and load in ir.loads(analysis.reduction)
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
            outer.append(_Dimension(Piece(axis, size, -(-axis.hint // size)), number))
            inner.append(_Dimension(Piece(axis, 1, size), span.element))
        else:
            (inner if axis is vector else outer).append(_Dimension(Piece(axis, 1, axis.hint), span.position.expr()))
    inner.sort(key=lambda each: (each.piece.axis is vector, each.piece.axis in analysis.stage.axes))
    unrolled = sorted(load.free - set(analysis.axes), key=lambda axis: axis.name)
    return _joined([*outer, *(_Dimension(Piece(axis, 1, axis.hint), axis) for axis in unrolled), *inner])


def _joined(dimensions: list[_Dimension]) -> list[_Dimension]:
    """Merge neighbouring dimensions of one axis. No byte moves, and more schedules share a packing."""
    joined: list[_Dimension] = []
    for each in dimensions:
        piece = each.piece
        if joined and joined[-1].piece.axis is piece.axis:
            index = (linear(joined.pop().index) * piece.count + linear(each.index)).expr()
            joined.append(_Dimension(Piece(piece.axis, 1, piece.axis.hint), index))
        elif piece.count > 1:
            joined.append(each)
    return joined
