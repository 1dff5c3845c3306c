"""A row of the table of dot instructions as LLVM IR. Without the instruction, a plain twin gives the same lanes."""

from collections.abc import Sequence

from autosched.backends.llvm.arithmetic import operate
from autosched.backends.llvm.builder import Function
from autosched.backends.llvm.ir import BFLOAT, Value, const
from autosched.backends.llvm.shuffles import part, picked
from autosched.target.dots import WORD_BYTES, Dot
from autosched.te.dtype import BFLOAT16, INT8, INT16, UINT8, DType


def add_dot(fn: Function, dot: Dot, total: Value, a: Value, b: Value) -> Value:
    """`total` plus, in each lane, the products of the elements of two words."""
    lanes, dtype, features = max(total.lanes, a.lanes, b.lanes), total.dtype, fn.source.features
    intrinsic = dot.intrinsic(lanes * WORD_BYTES, features)
    if intrinsic and dot.rows == 2 and (side := int(a.lanes == 1)) != (b.lanes == 1):  # A lone row is made twice.
        blocks = add_blocks(fn, dot, [const(0, dtype, lanes)] * 2, [(b, a)[side]] * 2, (a, b)[side], side)
        return fn.binary("add", total, rows_of_blocks(fn, blocks, side)[0])
    total, a, b = fn.widen(total, a, b)
    a, b = (_elements(fn, word, DType(dtype), dot.terms) for word, dtype in zip((a, b), dot.operands, strict=True))
    if intrinsic is None or dot.rows == 2:
        return _twin(fn, total, a, b)
    if dot.adds:
        operands = [fn.bitcast(each, BFLOAT) if each.dtype == BFLOAT16 else each for each in (a, b)]
        return fn.call(intrinsic, [total, *operands], dtype, lanes, pure=True)
    if dot.pairs:
        return fn.binary(
            "add", total, sum_pairs(fn, dot, fn.call(intrinsic, [a, b], INT16, 2 * lanes, pure=True), dtype)
        )
    return fn.binary("add", total, fn.call(intrinsic, [a, b], dtype, lanes, pure=True))


def add_pairs(fn: Function, dot: Dot, halves: Value, a: Value, b: Value) -> Value:
    """Of an instruction that gives 16-bit sums. They stay so, for as long as the caller knows that they fit."""
    lanes = halves.lanes // 2
    operands = [_elements(fn, fn.splat(x, lanes), DType(y), dot.terms) for x, y in zip((a, b), dot.operands)]
    intrinsic = dot.intrinsic(lanes * WORD_BYTES, fn.source.features)
    assert intrinsic
    return fn.binary("add", halves, fn.call(intrinsic, operands, INT16, halves.lanes, pure=True))


def sum_pairs(fn: Function, dot: Dot, halves: Value, dtype: DType) -> Value:
    intrinsic = dot.pairs and dot.pairs.intrinsic(halves.lanes * INT16.itemsize, fn.source.features)
    assert intrinsic
    return fn.call(intrinsic, [halves, const(1, INT16, halves.lanes)], dtype, halves.lanes // 2, pure=True)


def add_blocks(
    fn: Function, dot: Dot, blocks: Sequence[Value], rows: Sequence[Value], columns: Value, side: int
) -> list[Value]:
    """Two rows' words times four columns', into two blocks of 2 × 2. `side` says which operand the columns are."""
    intrinsic, both = dot.intrinsic(4 * WORD_BYTES, fn.source.features), fn.insert(fn.splat(rows[0], 2), rows[1], 1)
    assert intrinsic
    operands = [[fn.bitcast(x, INT8, 2 * dot.terms) for x in (part(fn, columns, first, 2), both)] for first in (0, 2)]
    return [
        fn.call(intrinsic, [block, *pair[:: 1 - 2 * side]], block.dtype, 4, pure=True)
        for block, pair in zip(blocks, operands, strict=True)
    ]


def rows_of_blocks(fn: Function, blocks: Sequence[Value], side: int) -> list[Value]:
    picks = [(0, 1, 4, 5), (2, 3, 6, 7)] if side else [(0, 2, 4, 6), (1, 3, 5, 7)]
    return [fn.shuffle(blocks[0], blocks[1], each) for each in picks]


def _elements(fn: Function, word: Value, dtype: DType, terms: int) -> Value:
    """Half a word holds bytes of its own signedness."""
    if word.dtype.itemsize >= WORD_BYTES:
        return fn.bitcast(word, dtype, word.lanes * terms)
    return operate(fn, "cast", [fn.bitcast(word, INT8 if word.dtype == INT16 else UINT8, word.lanes * terms)], dtype)


def _twin(fn: Function, total: Value, a: Value, b: Value) -> Value:
    terms = a.lanes // total.lanes
    for term in range(terms):
        lanes = range(term, a.lanes, terms)
        own = [picked(fn, each, lanes) if len(lanes) > 1 else fn.extract(each, term) for each in (a, b)]
        product = operate(fn, "mul", [operate(fn, "cast", [each], total.dtype) for each in own], total.dtype)
        total = operate(fn, "add", [total, product], total.dtype)
    return total
