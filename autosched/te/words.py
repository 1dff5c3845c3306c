"""Reading several narrow elements as one word, as dot instructions take them.

A load whose type is wider than its buffer's reads neighbours along the last dimension, from an index that is a multiple
of their number. Only schedules make such loads.
"""

from dataclasses import replace

from autosched.te import ir
from autosched.te.affine import linear
from autosched.te.dag import Buffer


def elements_read(buffer: Buffer, load: ir.Load) -> int:
    return load.dtype.itemsize // buffer.itemsize


def in_words(buffer: Buffer, load: ir.Load) -> tuple[Buffer, ir.Load]:
    """The same memory as a buffer of the load's type, and the plain load of that."""
    if (count := elements_read(buffer, load)) == 1:
        return buffer, load
    shape, strides = (*buffer.shape[:-1], buffer.shape[-1] // count), (*(n // count for n in buffer.strides[:-1]), 1)
    last = linear(ir.op("floordiv", load.indices[-1], ir.index(count))).expr()
    words = replace(buffer, shape=shape, strides=strides, dtype=load.dtype)
    return words, ir.Load(load.buffer, (*load.indices[:-1], last), load.dtype)


def indices_read(buffer: Buffer, load: ir.Load, dim: int) -> list[ir.Expr]:
    """Along one dimension: the load's index, and that of a word's last element."""
    more = elements_read(buffer, load) - 1 if dim == len(load.indices) - 1 else 0
    return [load.indices[dim], *([ir.op("add", load.indices[dim], ir.index(more))] if more else [])]
