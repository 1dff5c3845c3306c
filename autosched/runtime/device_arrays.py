"""Arrays in a GPU's memory, and other libraries' arrays. Both pass by DLPack."""

from __future__ import annotations

import ctypes
import math
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from autosched.drivers import Device
from autosched.drivers.device import Block
from autosched.errors import ArgumentError
from autosched.te.dag import dense_strides
from autosched.te.dtype import DType, named

_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 6: "bool"}
_ON_THE_HOST = (1, 3)  # plain and pinned memory


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


def _tensor_in(capsule: object) -> _Tensor:
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return _Tensor.from_address(signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor"))


@dataclass(frozen=True, eq=False, repr=False)
class DeviceArray:
    """`torch.from_dlpack` and `cupy.from_dlpack` take it where it lies, and `np.asarray` copies it."""

    device: Device
    address: int
    shape: tuple[int, ...]
    dtype: np.dtype
    strides: tuple[int, ...]
    """In bytes."""
    owner: object

    @staticmethod
    def empty(device: Device, shape: tuple[int, ...], dtype: DType) -> DeviceArray:
        block = Block(device, math.prod(shape) * dtype.itemsize)
        strides = tuple(int(each) * dtype.itemsize for each in dense_strides(shape))
        return DeviceArray(device, block.address, shape, np.dtype(dtype), strides, block)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def flags(self) -> SimpleNamespace:
        dense = (step * self.itemsize for step in dense_strides(self.shape))
        is_dense = not self.size or all(n == 1 or a == b for n, a, b in zip(self.shape, self.strides, dense))
        return SimpleNamespace(carray=is_dense, writeable=True)

    def __repr__(self) -> str:
        return f"DeviceArray({self.dtype}{list(self.shape)})"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        data = np.empty(span_of(self), np.uint8)
        if self.size:
            self.device.download(data, self.address)
        return np.asarray(np.ndarray(self.shape, self.dtype, data, strides=self.strides), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        assert self.device.dlpack
        return self.device.dlpack[0]

    def __dlpack__(self, *, copy: bool | None = None, dl_device: tuple[int, int] | None = None, **_: Any) -> object:
        """NumPy writes and owns the description, of an array that it never reads. A run has finished by now."""
        if copy or (dl_device and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError("This array is only passed where it lies. Copy it afterwards, or with np.asarray.")
        tensor = _tensor_in(capsule := _at(self.address, self.shape, self.itemsize, self.strides, self).__dlpack__())
        tensor.device[:] = self.__dlpack_device__()
        tensor.code = next(code for code, kind in _KINDS.items() if kind == DType(self.dtype.name).kind)
        return capsule


Array = np.ndarray | DeviceArray


def span_of(array: Array) -> int:
    """The bytes from its first element to the end of its last."""
    return (array.itemsize + sum((n - 1) * step for n, step in zip(array.shape, array.strides))) * bool(array.size)


def adopted(name: str, array: Any, device: Device) -> Any:
    """Another library's array as one of ours, or on the host as NumPy's. Anything else stays as it is."""
    if isinstance(array, np.ndarray) or not hasattr(array, "__dlpack_device__"):
        return array
    if (place := tuple(map(int, array.__dlpack_device__())))[0] in _ON_THE_HOST:
        return on_host(name, array)
    if device.dlpack is None or place != device.dlpack[0]:
        raise ArgumentError(f"{name} is on another device than the code's. Move it there, or pass a NumPy array.")
    if isinstance(array, DeviceArray):
        return array
    return DeviceArray(device, *_described(name, array, stream=device.dlpack[1]))


def on_host(name: str, array: Any) -> Any:
    """Another library's array as NumPy's, in the same memory. Anything else stays as it is."""
    if isinstance(array, np.ndarray) or not hasattr(array, "__dlpack_device__"):
        return array
    if isinstance(array, DeviceArray) or array.__dlpack_device__()[0] not in _ON_THE_HOST:
        raise ArgumentError(f"{name} is on a GPU, and the code is for a CPU. Copy it with np.asarray or .cpu().")
    address, shape, dtype, strides, owner = _described(name, array)
    return _at(address, shape, dtype.itemsize, strides, owner).view(dtype) if all(shape) else np.empty(shape, dtype)


def _at(address: int, shape: tuple[int, ...], itemsize: int, strides: tuple[int, ...], owner: object) -> np.ndarray:
    interface = {"version": 3, "shape": shape, "strides": strides, "data": (address, False), "typestr": f"<u{itemsize}"}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))


def _described(name: str, array: Any, **how: Any) -> tuple[int, tuple[int, ...], np.dtype, tuple[int, ...], object]:
    """Its address, shape, type, strides and owner. `np.from_dlpack` would know no bfloat16."""
    array = array.detach().resolve_neg() if hasattr(array, "resolve_neg") else array  # PyTorch's
    try:
        tensor = _tensor_in(capsule := array.__dlpack__(**how))
    except (BufferError, RuntimeError) as error:
        raise ArgumentError(f"{name} cannot be passed by DLPack: {error}") from None
    if tensor.code not in _KINDS or tensor.lanes != 1 or tensor.bits < 8:
        raise ArgumentError(f"{name} has a type that autosched does not compute with.")
    kind, shape = _KINDS[tensor.code], tuple(tensor.shape[: tensor.ndim])
    dtype = np.dtype(named(kind if kind == "bool" else f"{kind}{tensor.bits}"))
    steps = tensor.strides[: tensor.ndim] if tensor.strides else dense_strides(shape)
    return tensor.data + tensor.byte_offset, shape, dtype, tuple(int(each) * dtype.itemsize for each in steps), capsule


def may_overlap(a: Array, b: Array) -> bool:
    if isinstance(a, DeviceArray) and isinstance(b, DeviceArray):
        return a.address < b.address + span_of(b) and b.address < a.address + span_of(a)
    return isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and bool(np.may_share_memory(a, b))
