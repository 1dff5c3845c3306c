"""Rearrangements of the lanes of vectors."""

from collections.abc import Sequence

from autosched.backends.llvm.builder import Function
from autosched.backends.llvm.ir import Value, vector


def part(fn: Function, value: Value, start: int, count: int) -> Value:
    if count == 1:
        return fn.extract(value, start)
    return value if count == value.lanes else picked(fn, value, range(start, start + count))


def picked(fn: Function, value: Value, lanes: Sequence[int]) -> Value:
    return (
        vector([value.elements[n] for n in lanes], value.dtype) if value.elements else fn.shuffle(value, value, lanes)
    )


def joined(fn: Function, parts: Sequence[Value]) -> Value:
    while len(parts) > 1:
        parts = [fn.shuffle(a, b, range(2 * a.lanes)) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def interleaved(fn: Function, values: Sequence[Value]) -> Value:
    """The first lane of each, then the second of each, and so on."""
    if len(values) == 1:
        return values[0]
    even, odd = interleaved(fn, values[::2]), interleaved(fn, values[1::2])
    return fn.shuffle(even, odd, [lane + side for lane in range(even.lanes) for side in (0, even.lanes)])


def transposed_row(fn: Function, values: Sequence[Value], row: int) -> Value:
    """Four vectors are blocks of 4 x 4, side by side. The rows of their transposes share half of the instructions."""
    a, b, c, d = values

    def in_each_block(left: Value, right: Value, picks: tuple[int, ...]) -> Value:
        lanes = [base + pick % 4 + pick // 4 * a.lanes for base in range(0, a.lanes, 4) for pick in picks]
        return fn.shuffle(left, right, lanes)

    pairs = (0, 4, 1, 5) if row < 2 else (2, 6, 3, 7)
    halves = (2, 3, 6, 7) if row % 2 else (0, 1, 4, 5)
    return in_each_block(in_each_block(a, b, pairs), in_each_block(c, d, pairs), halves)
