"""A round's update as a warp's `mma` instructions.

One multiplies 16 × 8 words by 8 × 8. The thread in row g and pair t of its warp holds the sums of two rows and two
columns, as the binding gives them to it anyway. It brings two words of each of those rows, and the same two of column
g. Which words are thread t's does not matter to a sum, so they are neighbours, and one vector load fetches them.
"""

from collections.abc import Sequence

from autosched.backends.gpu.lowering.copies import Copy
from autosched.backends.gpu.lowering.program import Assign
from autosched.backends.gpu.lowering.scope import Scope
from autosched.schedule.binding import MMA_PAIRS, MMA_WORDS
from autosched.te import ir
from autosched.te.affine import Linear, linear


def mma(scope: Scope, total: ir.Load, copies: Sequence[Copy], side: Linear) -> Assign:
    assert scope.binding.matrix and scope.analysis.dot
    (rows, columns, words), (left, right), (pair, row) = scope.binding.matrix, copies, scope.digits[:2]
    either_row, either_column, word = scope.repeats[rows], scope.elements[columns], scope.elements[words]
    two_rows, step = scope.var("rows", either_row.hint // 2), scope.var("mma", word.hint // MMA_WORDS)

    def at(load: ir.Load, half: int, number: int, column: Linear | None = None) -> ir.Load:
        forms = {
            either_row: linear(two_rows) * 2 + Linear((), half),
            word: linear(pair) * (word.hint // MMA_PAIRS) + linear(step) * 2 + Linear((), number),
            either_column: column or Linear((), number),
        }
        values = {axis: form.expr() for axis, form in forms.items()}
        return ir.Load(load.buffer, tuple(linear(ir.substitute(x, values)).expr() for x in load.indices), load.dtype)

    sums = tuple(at(total, half, number) for half in (0, 1) for number in (0, 1))
    of_rows = (at(left.read(side, scope.local), half, number) for number in (0, 1) for half in (0, 1))
    of_column = (at(right.read(side, scope.local), 0, n, linear(row) - linear(pair) * 2) for n in (0, 1))
    over = step, *(two_rows if each is either_row else each for each in scope.outputs if each is not either_column)
    return Assign(sums, (*of_rows, *of_column), over, instruction=scope.analysis.dot.name)
