"""One compiled task that takes NumPy arrays."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from autosched.errors import ArgumentError, AutoschedError
from autosched.runtime.entry import builtin
from autosched.runtime.memory import allocate
from autosched.runtime.module import Module
from autosched.runtime.program import Invocation, Program
from autosched.runtime.timings import Timings, time_calls
from autosched.te.dag import Buffer


class _PerThread(threading.local):
    program: Program | None = None
    workspace: np.ndarray
    fast_path: Callable[..., bool] = staticmethod(lambda *arrays: False)
    """Checks and runs a call in native code, or declines it."""


class Kernel:
    """Call it with an array for each argument, in their declared order and layout. Outputs are written in place."""

    def __init__(
        self,
        module: Module,
        threads: int,
        source: Callable[[str], str],
        why_not_runnable: str | None = None,
        bound: Mapping[int, np.ndarray] | None = None,
        entry: bytes | None = None,
    ) -> None:
        self._module, self._threads, self._source, self._why_not_runnable = module, threads, source, why_not_runnable
        self._bound = dict(bound or {})
        self._free = [(n, arg) for n, arg in enumerate(module.args) if n not in self._bound]
        self._passed = [n for n, arg in enumerate(module.args) if arg.role != "constant"]
        cache: dict[Any, Any] = {}
        self._packed = [
            module.pack(each, self._bound, cache) if self._bound.keys() >= set(each.sources) else None
            for each in module.packings
        ]
        self._entry = entry
        self._local = _PerThread()

    def __call__(self, *arrays: np.ndarray) -> None:
        if not self._local.fast_path(*arrays):
            program, _keep = self._prepare(arrays)
            program.run()

    def __reduce__(self) -> Any:
        raise ArgumentError("A kernel cannot be pickled or copied. Compile it from its records where it is needed.")

    def bind(self, /, **arrays: np.ndarray) -> Kernel:
        """A kernel with copies of these inputs built in, by name. A constant is packed now, not in every call."""
        inputs = {arg.label: (n, arg) for n, arg in self._free if arg.role != "output"}
        bound = dict(self._bound)
        for name, array in arrays.items():
            if name not in inputs:
                raise ArgumentError(f"The kernel has no input {name!r} to bind, only {', '.join(inputs) or 'outputs'}.")
            n, arg = inputs[name]
            _check_type(arg, array)
            storage = allocate(arg.nbytes).view(arg.dtype)
            bound[n] = np.lib.stride_tricks.as_strided(storage, arg.shape, [s * arg.itemsize for s in arg.strides])
            bound[n][...] = array
        return Kernel(self._module, self._threads, self._source, self._why_not_runnable, bound, self._entry)

    def benchmark(self, *arrays: np.ndarray) -> Timings:
        """Time the call as a user makes it: constants that are not bound are packed each time."""
        return time_calls(lambda: self(*arrays))

    def get_source(self, fmt: str = "ll") -> str:
        """The LLVM IR ("ll") or the assembly ("asm")."""
        if fmt not in ("ll", "asm"):
            raise ArgumentError(f'The source comes as "ll" or "asm", not {fmt!r}.')
        return self._source(fmt)

    def _prepare(self, arrays: Sequence[np.ndarray]) -> tuple[Program, list[np.ndarray]]:
        """This thread's program, pointed at the arrays, and the packed constants that must outlive its run."""
        if self._why_not_runnable is not None:
            raise AutoschedError(self._why_not_runnable)
        if len(arrays) != len(self._free):
            names = ", ".join(arg.label for _, arg in self._free)
            raise ArgumentError(f"The kernel takes {len(self._free)} arrays ({names}), not {len(arrays)}.")
        given = dict(self._bound)
        for (n, arg), array in zip(self._free, arrays, strict=True):
            _check(arg, array)
            given[n] = array
        for n, arg in self._free:
            for m, other in self._free if arg.role == "output" else ():
                if m != n and np.may_share_memory(given[n], given[m]):
                    raise ArgumentError(f"The output {arg.label} overlaps {other.label}. Give it memory of its own.")
        module, local = self._module, self._local
        cache: dict[Any, Any] = {}
        packed = [
            module.pack(packing, given, cache) if ready is None else ready
            for packing, ready in zip(module.packings, self._packed, strict=True)
        ]
        addresses = [array.ctypes.data for array in (*map(given.__getitem__, self._passed), *packed)]
        if local.program is None:
            local.workspace = allocate(module.workspace_bytes)
            local.program = Program(
                [Invocation(module.executable, [*addresses, local.workspace.ctypes.data])], self._threads
            )
            local.fast_path = self._fast_path(local.program) or local.fast_path
        local.program.tables[0][:-1] = addresses
        return local.program, packed

    def _fast_path(self, program: Program) -> Callable[..., bool] | None:
        """None where each call has a constant to pack."""
        if self._entry is None or any(arg.role == "constant" for _, arg in self._free):
            return None
        enter = builtin(self._entry, program, [(arg, self._passed.index(n)) for n, arg in self._free])
        if enter is None or not self._module.executable.checks_indices:
            return enter

        def checked(*arrays: np.ndarray) -> bool:
            ran = enter(*arrays)
            program.check_indices()
            return ran

        return checked


def _check_type(arg: Buffer, array: object) -> None:
    if not isinstance(array, np.ndarray):
        raise ArgumentError(f"{arg.label} must be a NumPy array, not {type(array).__name__}.")
    if array.shape != arg.shape or array.dtype != arg.dtype:
        raise ArgumentError(f"{arg.label} must be {arg.dtype}{list(arg.shape)}, not {array.dtype}{list(array.shape)}.")


def _check(arg: Buffer, array: np.ndarray) -> None:
    _check_type(arg, array)
    size = array.itemsize
    if any(n > 1 and got != want * size for n, got, want in zip(arg.shape, array.strides, arg.strides, strict=True)):
        raise ArgumentError(
            f"{arg.label} is not laid out as declared (strides of {arg.strides} elements). For a contiguous one, "
            "use np.ascontiguousarray."
        )
    if arg.role == "output" and not array.flags.writeable:
        raise ArgumentError(f"The output {arg.label} is read-only.")
