"""A kernel's call as a built-in function. Checking arrays in Python takes longer than a small kernel runs.

`backends/cpu/entry.py` has the native side. It reads the arrays' fields, compares them with a table, and runs the
program. Given an argument that it is not sure of, it does nothing and returns False, and `Kernel` checks in Python.
"""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from autosched.runtime.loader import Library, load
from autosched.runtime.program import Program
from autosched.te.dag import Buffer

ENTER = "autosched_enter"

# Positions in 64-bit words. First those in NumPy's arrays and types, which are part of its binary interface.
_HEADER = object.__basicsize__ // 8
TYPE = _HEADER - 1
DATA, RANK, SHAPE, STRIDES, _BASE, DTYPE, FLAGS = range(_HEADER, _HEADER + 7)
TYPE_CODE = _HEADER + 1
TYPE_CODE_MASK, WRITEABLE = 0xFFFFFF, 0x400  # a type's kind, character and byte order; a flag

# The table starts with addresses in Python's C interface, and what the dispatcher is called with.
PYTHON = ("PyBool_FromLong", "PyObject_CallNoArgs", "Py_DecRef", "PyEval_SaveThread", "PyEval_RestoreThread")
ARRAY_TYPE, WAKE, RUN, POOL, THREADS, CALLS, COUNT, SCRATCH, STRIDE, ARITY, ROWS = range(len(PYTHON), len(PYTHON) + 11)
# Then comes a row for each argument. ROW_LAYOUT points to pairs of an extent and a stride in bytes.
ROW_TYPE_CODE, ROW_RANK, ROW_LAYOUT, ROW_BYTES, ROW_IS_OUTPUT, ROW_SLOT, ROW = range(7)

_METH_FASTCALL = 0x80


def builtin(code: bytes, program: Program, args: Sequence[tuple[Buffer, int]]) -> Callable[..., bool] | None:
    """`args` has each argument's place in the program's address table. The caller keeps the program alive.

    None where this interpreter's arrays are not laid out as the code expects.
    """
    if program.pool is None or not _layout_is_known():
        return None
    pool, layouts = program.pool, ROWS + ROW * len(args)
    table = np.zeros(layouts + sum(2 * len(arg.shape) for arg, _ in args), np.uint64)
    python = [ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value or 0 for name in PYTHON]
    table[:ROWS] = *python, id(np.ndarray), *pool.for_native_callers, *program.where, len(args)
    for row, (arg, slot) in zip(table[ROWS:layouts].reshape(-1, ROW), args, strict=True):
        layout = [n for extent, stride in zip(arg.shape, arg.strides) for n in (extent, stride * arg.itemsize)]
        table[layouts : layouts + len(layout)] = layout
        where, place = table.ctypes.data + 8 * layouts, program.tables[0].ctypes.data + 8 * slot
        row[:] = _type_code(np.dtype(arg.dtype)), len(arg.shape), where, arg.nbytes, arg.role == "output", place
        layouts += len(layout)
    make = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p, ctypes.c_void_p)
    return make(("PyCMethod_New", ctypes.pythonapi))(_method(code)[0].ctypes.data, table, None, None)


@cache
def _method(code: bytes) -> tuple[np.ndarray, Library, object]:
    """A `PyMethodDef`, and what it points to."""
    library, name = load(code), ctypes.create_string_buffer(b"kernel")
    return np.array([ctypes.addressof(name), library.address(ENTER), _METH_FASTCALL, 0], np.uint64), library, name


def _type_code(dtype: np.dtype) -> int:
    return int.from_bytes((dtype.kind + dtype.char + dtype.byteorder).encode(), "little")


@cache
def _layout_is_known() -> bool:
    def word(address: int, position: int) -> int:
        return ctypes.c_uint64.from_address(address + 8 * position).value

    array = np.zeros((3, 5), "float32")
    at = id(array)
    return (
        hasattr(ctypes, "pythonapi")
        and np.ndarray.__basicsize__ >= 8 * (FLAGS + 1)
        and [word(at, each) for each in (TYPE, DATA, DTYPE)] == [id(np.ndarray), array.ctypes.data, id(array.dtype)]
        and [word(at, each) & 0xFFFFFFFF for each in (RANK, FLAGS)] == [2, array.flags.num]
        and [word(word(at, each), n) for each in (SHAPE, STRIDES) for n in (0, 1)] == [3, 5, 20, 4]
        and word(id(array.dtype), TYPE_CODE) & TYPE_CODE_MASK == _type_code(array.dtype)
    )
