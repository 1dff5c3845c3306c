"""Rearrange each constant into the order in which a nest's loops read it."""

from collections.abc import Mapping
from dataclasses import dataclass

from autosched.lowering.layout import Layout
from autosched.lowering.loops import Span
from autosched.runtime.packing import Piece, packing_of
from autosched.schedule.nest import Nest
from autosched.te import ir
from autosched.te.affine import linear


@dataclass(frozen=True, slots=True)
class _Dimension:
    piece: Piece
    index: ir.Expr


def packed_load(
    load: ir.Load, nest: Nest, spans: Mapping[ir.Axis, Span], origins: Mapping[ir.Axis, ir.Expr], layout: Layout
) -> ir.Load:
    """The same value from a packed copy, indexed by the loops' variables.

    w[r, j]   →   w.packed[j.tile, r, j.element]
    """
    analysis = nest.analysis
    in_loop = analysis.reduction is not None and load in ir.loads(analysis.reduction)
    loops = [analysis.axes[n] for n in nest.order[0, nest.outer_loops :]]
    vector = None if nest.vector is None else analysis.axes[nest.vector]
    outer, inner = [], []
    for axis in [*analysis.stage.axes, *loops]:
        if axis not in load.free:
            continue
        span, origin = spans[axis], origins[axis]
        size = span.element.extent
        aligned = nest.bounds[analysis.axes.index(axis)].align[0] % size == 0
        if in_loop and aligned:
            tile = ir.op("add", ir.op("floordiv", origin, ir.index(size)), span.counter)
            outer.append(_Dimension(Piece(axis, size, -(-axis.extent // size)), tile))
            inner.append(_Dimension(Piece(axis, 1, size), span.element))
        else:
            position = (linear(origin) + linear(span.counter) * size + linear(span.element)).expr()
            (inner if axis is vector else outer).append(_Dimension(Piece(axis, 1, axis.extent), position))
    inner.sort(key=lambda each: (each.piece.axis is vector, each.piece.axis in analysis.stage.axes))
    unrolled = sorted(load.free - set(analysis.axes), key=lambda axis: axis.name)
    dimensions = _joined([*outer, *(_Dimension(Piece(axis, 1, axis.extent), axis) for axis in unrolled), *inner])
    label = analysis.definition.by_name[load.buffer].label
    packing = packing_of(analysis.definition, load, tuple(each.piece for each in dimensions))
    buffer = layout.pack(packing, f"{label}.packed")
    return ir.Load(buffer.name, tuple(each.index for each in dimensions) or (ir.index(0),), load.dtype)


def _joined(dimensions: list[_Dimension]) -> list[_Dimension]:
    """Without the divisions that change no byte, so that more schedules share a packing."""
    joined: list[_Dimension] = []
    for each in dimensions:
        piece = each.piece
        if joined and joined[-1].piece.axis is piece.axis:
            index = (linear(joined.pop().index) * piece.count + linear(each.index)).expr()
            joined.append(_Dimension(Piece(piece.axis, 1, piece.axis.extent), index))
        elif piece.count > 1:
            joined.append(each)
    return joined


def plain_load(load: ir.Load, nest: Nest, layout: Layout) -> ir.Load:
    """A constant that is read in its own layout, such as a table of embeddings."""
    definition = nest.analysis.definition
    buffer = layout.pack(packing_of(definition, load, None), definition.by_name[load.buffer].label)
    return ir.Load(buffer.name, load.indices, load.dtype)
