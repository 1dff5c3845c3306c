"""A network's constants, packed, each once, side by side in the order of their use."""

import hashlib
import itertools
from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from autosched.runtime.memory import BumpAllocator, allocate
from autosched.runtime.module import Module
from autosched.runtime.packing import Packing
from autosched.target.cores import usable_cpus

_Maker = Callable[[dict[Any, Any], np.ndarray], object]
_MOST_THREADS = 4  # Each holds a layer's temporaries.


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
        self._makers: dict[Hashable, tuple[int, int, _Maker]] = {}
        """Each with the `id` of its call's constants, and its bytes. One call's packings share their stages."""

    def packed(self, module: Module, packing: Packing, constants: Mapping[int, np.ndarray]) -> int:
        key: Hashable = (packing.key, *(self._fingerprint(constants[n]) for n in packing.sources))
        parts, source = packing.parts(module.definition), constants[packing.sources[0]] if packing.sources else None
        if parts and source is not None and len(order := list(dict.fromkeys(dim for dim, *_ in parts))) == source.ndim:
            key = self._fingerprint(source, order), *(each._replace(dim=order.index(each.dim)) for each in parts)
        return self._offset(key, packing.nbytes, id(constants), partial(module.pack, packing, constants))

    def plain(self, array: np.ndarray) -> int:
        def copy(_: object, into: np.ndarray) -> None:
            into.view(array.dtype).reshape(array.shape)[...] = array

        return self._offset(self._fingerprint(array), array.nbytes, id(array), copy)

    def block(self) -> np.ndarray:
        block = allocate(self._allocator.size)

        def fill(keys: list[Hashable]) -> None:
            stages: dict[Any, Any] = {}
            for key in keys:
                _, nbytes, make = self._makers[key]
                make(stages, block[self._allocator.offset(key, nbytes) :][:nbytes])

        calls = [list(keys) for _, keys in itertools.groupby(self._makers, lambda key: self._makers[key][0])]
        with ThreadPoolExecutor(min(usable_cpus(), _MOST_THREADS)) as pool:
            list(pool.map(fill, calls))
        return block

    def _offset(self, key: Hashable, nbytes: int, call: int, make: _Maker) -> int:
        self._makers.setdefault(key, (call, nbytes, make))
        return self._allocator.offset(key, nbytes)
