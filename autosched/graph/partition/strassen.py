"""One level of Strassen's method: seven products of halves in place of eight.

It adds rows to rows and columns to columns, and a language model's tokens differ a thousandfold in size. So each is
first scaled to length 1. The halves of the rows are the even and the odd ones, so that a NaN spoils one neighbour
only. The weights' sums are constant, and take 7/4 of their memory.
"""

import numpy as np

from autosched.graph.partition.products import NewStages, summed, weighted_sum
from autosched.te import ir
from autosched.te.dag import Stage
from autosched.te.definition import Definition
from autosched.te.dtype import FLOAT32

# [product, block], with the blocks in the order 11, 12, 21, 22.
_LEFT = [[1, 0, 0, 1], [0, 0, 1, 1], [1, 0, 0, 0], [0, 0, 0, 1], [1, 1, 0, 0], [-1, 0, 1, 0], [0, 1, 0, -1]]
_RIGHT = [[1, 0, 0, 1], [1, 0, 0, 0], [0, 1, 0, -1], [-1, 0, 1, 0], [0, 0, 0, 1], [1, 1, 0, 0], [0, 0, 1, 1]]
_RESULT = [[1, 0, 0, 1], [0, 0, 1, -1], [0, 1, 0, 1], [1, 0, 1, 0], [-1, 1, 0, 0], [0, 0, 0, 1], [1, 0, 0, 0]]
_FEWEST_ROWS, _FEWEST_TERMS = 96, 256  # With less, the sums and the larger weights cost more than the eighth.
_TWO = ir.index(2)


def strassen(definition: Definition) -> Definition | None:
    """If it is one large product with constants, and what follows from that element by element."""
    sums = [stage for stage in definition.stages if isinstance(stage.body, ir.Reduce)]
    if len(sums) != 1 or definition.symbols or not (factors := weighted_sum(definition, stage := sums[0])):
        return None
    (x, w), total, new = factors, stage.body, NewStages(definition)
    assert isinstance(total, ir.Reduce)
    row, column = ([axis for axis in stage.axes if axis in a.free - b.free][-1] for a, b in (factors, factors[::-1]))
    term = total.axes[0]
    if stage.size < _FEWEST_ROWS * column.hint or min(total.size, column.hint) < _FEWEST_TERMS:
        return None
    if column.hint % 2 or term.hint % 2:
        return None
    i, j, r = (ir.Axis(axis.name, -(-axis.hint // 2)) for axis in (row, column, term))
    x_length, x_unit = new.normalised("rows", x, stage)
    w_length, w_unit = new.normalised("columns", w, stage)
    product, block = ir.Axis("product", 7), ir.Axis(f"r{len(total.axes) + 1}", 4)

    def halved(axes: list[ir.Axis]) -> list[ir.Axis]:
        return [{row: i, column: j, term: r}.get(axis, axis) for axis in axes]

    def sums_of_blocks(label: str, table: list[list[int]], value: ir.Expr, axes: list[ir.Axis]) -> ir.Expr:
        weight = new.table(label.upper(), np.array(table), (product, block))
        return new.add(label, [product, *halved(axes)], summed(total, ir.op("mul", weight, value), block))

    def half(axis: ir.Axis, which: ir.Expr) -> ir.Expr:
        return ir.op("add", ir.op("mul", which, ir.index(axis.extent)), axis)

    upper, lower = ir.op("floordiv", block, _TWO), ir.op("mod", block, _TWO)
    left = ir.substitute(x_unit, {row: (at := ir.op("add", ir.op("mul", i, _TWO), upper)), term: half(r, lower)})
    if row.hint % 2:
        left = ir.op("select", ir.op("lt", at, ir.index(row.extent)), left, ir.const(0, FLOAT32))
    rows, columns = ([axis for axis in stage.axes if axis in each.free] for each in factors)
    a = sums_of_blocks("left", _LEFT, left, [*rows, *total.axes])
    scaled = new.add("columns.scaled", [*total.axes, *columns], w_unit)  # so that NumPy makes the sums as a product
    right = ir.substitute(scaled, {term: half(r, upper), column: half(j, lower)})
    b = sums_of_blocks("right", _RIGHT, right, [*total.axes, *columns])
    products = new.add(
        "products", [product, *halved([*stage.axes])], summed(total, ir.op("mul", a, b), *halved([*total.axes]))
    )
    over, width = ir.Axis("r0", 7), ir.index(j.extent)
    own = ir.op("add", ir.op("mul", ir.op("mod", row, _TWO), _TWO), ir.op("floordiv", column, width))
    value = ir.substitute(products, {product: over, i: ir.op("floordiv", row, _TWO), j: ir.op("mod", column, width)})
    weight = new.table("RESULT", np.array(_RESULT).T, (own, over))
    blocks = new.add("blocks", stage.axes, summed(total, ir.op("mul", weight, value), over))
    return new.before(Stage(stage.name, stage.axes, ir.op("mul", ir.op("mul", blocks, w_length), x_length)))
