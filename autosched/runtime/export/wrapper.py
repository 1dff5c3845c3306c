"""Runs the library that lies beside this file and bears its name. It needs only NumPy.

net = Network(threads=2)
outputs = net.run({"input": array})
"""

from __future__ import annotations

import ctypes
import itertools
import os
import sys
import threading
import weakref
from collections.abc import Mapping
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

_HERE = Path(__file__).resolve()
_LIBRARY = {"win32": "{}.dll", "darwin": "lib{}.dylib"}.get(sys.platform, "lib{}.so").format(_HERE.stem)


class TensorInfo(NamedTuple):
    name: str
    shape: tuple[int, ...]
    """With -1 where it is open."""
    dtype: str


class _CTensor(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("dtype", c_char_p),
        ("rank", c_int64),
        ("shape", POINTER(c_int64)),
        ("bytes", c_size_t),
    )


def _fits(given: Mapping[str, Any], wanted: Mapping[str, Any]) -> bool:
    return given.keys() == wanted.keys() and all(
        (len(shape), dtype) == (len(wanted[name][0]), wanted[name][1])
        and all(want in (have, -1) for have, want in zip(shape, wanted[name][0]))
        for name, (shape, dtype) in given.items()
    )


def _table(arrays: list[Any]) -> Any:
    return (c_void_p * len(arrays))(*(None if each is None else each.ctypes.data for each in arrays))


class Network:
    """`threads` is by default the number that it was compiled for. Calls from several threads take turns."""

    def __init__(self, threads: int | None = None) -> None:
        self._library = ctypes.CDLL(str(_HERE.with_name(_LIBRARY)))
        self._run = self._function("run", c_char_p, c_void_p, c_int, c_void_p, c_void_p)
        self._resize = self._function("resize", c_char_p, c_void_p, c_int, c_void_p, c_void_p)
        self._result = self._function("result", c_void_p, c_void_p, c_int, c_void_p)
        count = self._function("buckets", c_int)()
        self._buckets = [(self._tensors("input", n), self._tensors("output", n)) for n in range(count)]
        self.inputs, self.outputs = self._buckets[0]
        self._lock = threading.Lock()
        path, error = os.fsencode(_HERE.with_suffix(".weights")), c_char_p()
        open_ = self._function("open", c_void_p, c_char_p, c_int, POINTER(c_char_p))
        self._handle = open_(path, threads or 0, ctypes.byref(error))
        if not self._handle:
            raise RuntimeError(f"Cannot open {_HERE.stem}: {(error.value or b'').decode()}.")
        weakref.finalize(self, self._function("close", None, c_void_p), self._handle).atexit = False

    def run(self, inputs: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        """New arrays, in the order of the model's outputs. Any state stays inside, for the next run."""
        given = {name: (np.shape(array), str(np.asarray(array).dtype)) for name, array in inputs.items()}
        known = [{name: (shape, dtype) for name, shape, dtype in tensors} for tensors, _ in self._buckets]
        fitting = [n for n, each in enumerate(known) if _fits(given, each)]
        if not fitting:
            raise ValueError(f"The inputs are {given}, but must be {' or '.join(map(str, known))}.")
        bucket = known.index(given) if given in known else fitting[0]
        arrays = [np.require(inputs[each.name], requirements=["C", "A"]) for each in self.inputs]
        wanted = self._buckets[bucket][1]
        shapes = [[np.array(each.shape, np.int64) for each in side] for side in (arrays, wanted)]
        with self._lock:
            if error := self._resize(self._handle, bucket, *map(_table, shapes)):
                raise ValueError(f"The inputs are {given}, but {error.decode()}.")
            outputs = [None if -1 in shape else np.empty(shape, each.dtype) for shape, each in zip(shapes[1], wanted)]
            if error := self._run(self._handle, bucket, _table(arrays), _table(outputs)):
                raise ValueError(f"The run failed: {error.decode()}.")
            return [self._fetched(n, wanted[n]) if each is None else each for n, each in enumerate(outputs)]

    def reset(self) -> None:
        """Any state starts again."""
        with self._lock:
            self._function("reset", None, c_void_p)(self._handle)

    def _fetched(self, number: int, info: TensorInfo) -> np.ndarray:
        shape = np.array(info.shape, np.int64)
        address = self._result(self._handle, number, shape.ctypes.data)
        ctypes.memmove((array := np.empty(shape, info.dtype)).ctypes.data, address, array.nbytes)
        return array

    def _function(self, name: str, result: Any, *arguments: Any) -> Any:
        return ctypes.CFUNCTYPE(result, *arguments)((f"{_HERE.stem}_{name}", self._library))

    def _tensors(self, side: str, bucket: int) -> list[TensorInfo]:
        get = self._function(side, POINTER(_CTensor), c_int, c_int)
        found = (each.contents for each in itertools.takewhile(bool, (get(bucket, n) for n in itertools.count())))
        return [TensorInfo(each.name.decode(), tuple(each.shape[: each.rank]), each.dtype.decode()) for each in found]
