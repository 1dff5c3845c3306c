"""A network's constants, packed, each once, side by side in the order of their use."""

import hashlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from autosched.runtime.memory import BumpAllocator, allocate
from autosched.runtime.module import Module
from autosched.runtime.packing import Packing


class Fingerprints:
    """Hashes an array's contents, by which the buckets' separate copies of one weight are recognised."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[np.ndarray, bytes]] = {}

    def __call__(self, array: np.ndarray, order: Sequence[int] | None = None) -> bytes:
        """Of the array, or of its transposition into `order`."""
        if id(array) not in self._known:
            stored = array.transpose(np.argsort(np.negative(array.strides), kind="stable"))  # spares a transposition
            digest = hashlib.sha256(np.ascontiguousarray(stored).reshape(-1).view(np.uint8).data)
            self._known[id(array)] = array, digest.digest()
        seen = array if order is None else array.transpose(order)
        return self._known[id(array)][1] + f"{seen.dtype} {seen.shape} {seen.strides}".encode()


class Weights:
    """Hands out offsets first, and makes the bytes at the end, when their number is known."""

    def __init__(self, fingerprint: Fingerprints) -> None:
        self._fingerprint = fingerprint
        self._allocator = BumpAllocator()
        self._makers: dict[Hashable, Callable[[], np.ndarray]] = {}
        self._stages: dict[int, dict[Any, Any]] = {}
        """What the latest call's packings were made from."""

    def packed(self, module: Module, packing: Packing, constants: Mapping[int, np.ndarray]) -> int:
        key: Hashable = (packing.key, *(self._fingerprint(constants[n]) for n in packing.sources))
        parts, source = packing.parts(module.definition), constants[packing.sources[0]] if packing.sources else None
        if parts and source is not None and len(order := list(dict.fromkeys(dim for dim, *_ in parts))) == source.ndim:
            key = self._fingerprint(source, order), *(each._replace(dim=order.index(each.dim)) for each in parts)
        return self._offset(key, packing.nbytes, lambda: self._pack(module, packing, constants))

    def plain(self, array: np.ndarray) -> int:
        return self._offset(self._fingerprint(array), array.nbytes, lambda: np.ascontiguousarray(array))

    def block(self) -> np.ndarray:
        block = allocate(self._allocator.size)
        for key, make in self._makers.items():
            data = make().reshape(-1).view(np.uint8)
            offset = self._allocator.offset(key, data.size)
            block[offset : offset + data.size] = data
        return block

    def _pack(self, module: Module, packing: Packing, constants: Mapping[int, np.ndarray]) -> np.ndarray:
        self._stages = {id(constants): (stages := self._stages.get(id(constants), {}))}
        return module.pack(packing, constants, stages)

    def _offset(self, key: Hashable, nbytes: int, make: Callable[[], np.ndarray]) -> int:
        self._makers.setdefault(key, make)
        return self._allocator.offset(key, nbytes)
