"""A network's constants, packed, each once, side by side in the order of their use."""

import hashlib
from collections.abc import Callable, Hashable, Mapping
from typing import Protocol

import numpy as np

from autosched.runtime.memory import aligned, allocate
from autosched.runtime.module import Module
from autosched.runtime.packing import Packing


class Fingerprints:
    """Names an array by its contents: each bucket folds its own copy of the weights."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[np.ndarray, bytes]] = {}

    def __call__(self, array: np.ndarray) -> bytes:
        if id(array) not in self._known:
            stored = array.transpose(np.argsort(np.negative(array.strides), kind="stable"))  # spares a transposition
            digest = hashlib.sha256(np.ascontiguousarray(stored).reshape(-1).view(np.uint8).data)
            digest.update(f"{array.dtype} {array.shape} {array.strides}".encode())
            self._known[id(array)] = array, digest.digest()
        return self._known[id(array)][1]


class Offsets(Protocol):
    """Where constants lie in the block of weights."""

    def packed(self, module: Module, packing: Packing, constants: Mapping[int, np.ndarray]) -> int: ...

    def plain(self, array: np.ndarray) -> int: ...


class Weights:
    """Hands out offsets first, and makes the bytes at the end, when their number is known."""

    def __init__(self, fingerprint: Fingerprints) -> None:
        self._fingerprint = fingerprint
        self._entries: dict[Hashable, tuple[int, Callable[[], np.ndarray]]] = {}
        self._size = 0

    def packed(self, module: Module, packing: Packing, constants: Mapping[int, np.ndarray]) -> int:
        key = (packing.key, *(self._fingerprint(constants[n]) for n in packing.sources))
        return self._offset(key, packing.nbytes, lambda: module.pack(packing, constants))

    def plain(self, array: np.ndarray) -> int:
        return self._offset(self._fingerprint(array), array.nbytes, lambda: np.ascontiguousarray(array))

    def block(self) -> np.ndarray:
        block = allocate(self._size)
        for offset, make in self._entries.values():
            data = make().reshape(-1).view(np.uint8)
            block[offset : offset + data.size] = data
        return block

    def _offset(self, key: Hashable, nbytes: int, make: Callable[[], np.ndarray]) -> int:
        if key not in self._entries:
            self._entries[key] = self._size, make
            self._size += aligned(nbytes)
        return self._entries[key][0]
