"""A constant matrix times a vector, such as Winograd's transforms, with the sums that its rows share made once."""

from collections.abc import Sequence

from autosched.backends.cpu.emitter.folding import Known, Result, equals, materialize
from autosched.backends.cpu.emitter.indexing import Ranges
from autosched.backends.llvm.arithmetic import operate
from autosched.backends.llvm.ir import const
from autosched.schedule import tables
from autosched.te.dtype import DType


def transformed(ranges: Ranges, matrix: tables.Matrix, inputs: Sequence[Result], dtype: DType) -> list[Result]:
    """All rows at once, so that the inputs can be dropped. LLVM removes the rows that the tile does not use."""
    fn, known = ranges.fn, list(inputs)

    def total(terms: tables.Terms) -> Result:
        value = None
        for coefficient, operand in ((c, materialize(ranges, known[n])) for c, n in terms if not equals(known[n], 0)):
            if abs(coefficient) != 1:
                factors = const(coefficient, dtype), operand
                value = fn.intrinsic("fmuladd", *factors, value) if value else fn.binary("fmul", *factors)
            elif value:
                value = fn.binary("fadd" if coefficient > 0 else "fsub", value, operand)
            else:
                value = operand if coefficient > 0 else operate(fn, "neg", [operand], dtype)
        return value or Known(0.0, dtype)

    sums, rows = tables.factored(matrix)
    for terms in sums:
        known.append(total(terms))
    return [total(terms) for terms in rows]
