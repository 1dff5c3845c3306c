"""One compiled task that takes NumPy arrays."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from autosched.errors import ArgumentError, AutoschedError, DefinitionError
from autosched.runtime import kernel_file
from autosched.runtime.device_arrays import Array, DeviceArray, may_overlap, on_host
from autosched.runtime.entry import builtin
from autosched.runtime.memory import ElasticBlock, allocate, fits_in_memory
from autosched.runtime.module import MOST_CHUNKS, Code, Module
from autosched.runtime.network.file import write
from autosched.runtime.program import Invocation, Program
from autosched.runtime.timings import Timings, time_calls
from autosched.schedule.schedule import Schedule
from autosched.target import Hardware
from autosched.te.dag import Buffer
from autosched.te.dim import Sizes, is_fixed, value
from autosched.te.sizes import ShapeReader, check_at


class Origin(NamedTuple):
    """What a kernel was built from, and what it needs of the back end."""

    schedule: Schedule
    hardware: Hardware
    source: Callable[[str], str]
    clock: Callable[[], Code]
    unpickle: Callable[[bytes, int], Kernel]
    obstacle: str | None = None
    """Why it cannot run here."""
    entry: bytes | None = None


def _decline(*arrays: np.ndarray) -> bool:
    return False


class _PerThread(threading.local):
    program: Program | None = None
    workspace: ElasticBlock
    fast_path: Callable[..., bool] = staticmethod(_decline)
    """Checks and runs a call in native code, or declines it."""
    sizes: Sizes | None = None
    """Those of the last call that was prepared."""


class Kernel:
    """Call it with an array for each argument, in their declared order and layout. Outputs are written in place."""

    def __init__(
        self, module: Module, threads: int, origin: Origin, bound: Mapping[int, np.ndarray] | None = None
    ) -> None:
        self._module, self._threads, self._origin, self._bound = module, threads, origin, dict(bound or {})
        self._free = [(n, arg) for n, arg in enumerate(module.args) if n not in self._bound]
        self._passed = [n for n, arg in enumerate(module.args) if arg.role != "constant"]
        cache: dict[Any, Any] = {}
        self._packed = [
            module.pack(each, self._bound, cache) if self._bound.keys() >= set(each.sources) else None
            for each in module.packings
        ]
        self._reader = ShapeReader([(f"the array for {arg.label}", arg.shape) for arg in module.args])
        self._local = _PerThread()

    def __call__(self, *arrays: Any) -> None:
        if not self._local.fast_path(*arrays):
            program, _keep = self._prepare(arrays)
            program.run()
            if self._local.sizes and self._local.fast_path is _decline:
                program.relax()
                self._local.workspace.relax(value(self._module.workspace_bytes, self._local.sizes))

    def __reduce__(self) -> Any:
        return self._origin.unpickle, (b"".join(self._pieces()), self._threads)

    def __copy__(self, memo: object = None) -> Kernel:
        return type(self)(self._module, self._threads, self._origin, self._bound)

    __deepcopy__ = __copy__

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it into one file with its bound arrays, for `autosched.load`. An older file stays whole until then."""
        write(self._pieces(), path)

    def export(self, folder: str | os.PathLike[str], *, name: str = "kernel", force: bool = False) -> list[Path]:
        """As `Network.export`. The library takes the inputs that are not bound, and gives the outputs."""
        from autosched.runtime.export.folder import export

        origin = self._origin
        return export(
            kernel_file.as_image(self._module, origin.hardware, origin.clock(), self._bound), folder, name, force
        )

    def _pieces(self) -> list[Any]:
        return kernel_file.pieces_of(self._origin.schedule, self._origin.hardware, self._bound)

    def bind(self, /, **arrays: np.ndarray) -> Kernel:
        """A kernel with copies of these inputs built in, by name. A constant is packed now, not in every call."""
        inputs = {arg.label: (n, arg) for n, arg in self._free if arg.role != "output"}
        bound = dict(self._bound)
        for name, array in arrays.items():
            if name not in inputs:
                raise ArgumentError(f"The kernel has no input {name!r} to bind, only {', '.join(inputs) or 'outputs'}.")
            n, arg = inputs[name]
            _check_type(arg, array := self._on_host(name, array))
            if arg.is_open:
                bound[n] = np.array(array, order="C")
                continue
            storage = allocate(arg.nbytes).view(arg.dtype)
            bound[n] = np.lib.stride_tricks.as_strided(
                storage, arg.hinted_shape, [s * arg.itemsize for s in arg.hinted_strides]
            )
            bound[n][...] = array
        return type(self)(self._module, self._threads, self._origin, bound)

    def _on_host(self, name: str, array: Any) -> Any:
        return on_host(name, array)

    def benchmark(self, *arrays: np.ndarray) -> Timings:
        """Time the call as a user makes it: constants that are not bound are packed each time."""
        return time_calls(lambda: self(*arrays))

    def get_source(self, fmt: str = "ll") -> str:
        """The LLVM IR ("ll") or the assembly ("asm")."""
        return self._origin.source(fmt)

    def _accept(self, arrays: Sequence[Array]) -> tuple[dict[int, Any], Sizes, list[tuple[int, Buffer]]]:
        """All arrays by position, the sizes that they give, and the arguments that are not bound at those sizes."""
        if self._origin.obstacle is not None:
            raise AutoschedError(self._origin.obstacle)
        if len(arrays) != len(self._free):
            names = ", ".join(arg.label for _, arg in self._free)
            raise ArgumentError(f"The kernel takes {len(self._free)} arrays ({names}), not {len(arrays)}.")
        given: dict[int, Any] = dict(self._bound)
        for (n, arg), array in zip(self._free, arrays, strict=True):
            _check_type(arg, array)
            given[n] = array
        sizes = self._reader.read([given[n].shape for n in range(len(given))])
        free = [(n, arg.resized(partial(value, sizes=sizes)) if sizes else arg) for n, arg in self._free]
        for n, arg in free:
            _check_layout(arg, given[n])
        for n, arg in self._free:
            for m, other in self._free if arg.role == "output" else ():
                if m != n and may_overlap(given[n], given[m]):
                    raise ArgumentError(f"The output {arg.label} overlaps {other.label}. Give it memory of its own.")
        return given, sizes, free

    def _prepare(self, arrays: Sequence[np.ndarray]) -> tuple[Program, list[np.ndarray]]:
        """This thread's program, pointed at the arrays, and the packed constants that must outlive its run."""
        given, sizes, free = self._accept([on_host("An array", each) for each in arrays])
        module, local = self._module, self._local
        cache: dict[Any, Any] = {}
        packed = [
            module.pack(packing, given, cache) if ready is None else ready
            for packing, ready in zip(module.packings, self._packed, strict=True)
        ]
        addresses = [array.ctypes.data for array in (*map(given.__getitem__, self._passed), *packed)]
        call = Invocation(module.executable, [*addresses, 0, *(sizes[each.name] for each in module.executable.symbols)])
        workspace_bytes, repeated = value(module.workspace_bytes, sizes), sizes == local.sizes
        if sizes and not repeated:
            self._check_sizes(sizes, given, call, workspace_bytes)
        if local.program is None:
            local.workspace, local.program = ElasticBlock(), Program([call], self._threads)
        if sizes:
            local.fast_path = _decline
            local.program.resize(np.array(call.chunks), call.scratch_bytes)
        local.program.tables[0][:] = call.addresses
        local.program.tables[0][len(addresses)] = local.workspace.reserve(workspace_bytes)
        if (repeated or not sizes) and local.fast_path is _decline and any(call.chunks):
            local.fast_path = self._fast_path(local.program, free) or _decline
        local.sizes = sizes
        return local.program, packed

    def _check_sizes(
        self, sizes: Sizes, given: Mapping[int, np.ndarray], call: Invocation, workspace_bytes: int
    ) -> None:
        def refusal(reason: object) -> ArgumentError:
            shapes = ", ".join(f"{self._module.args[n].label} {list(given[n].shape)}" for n in sorted(given))
            return ArgumentError(f"The kernel cannot take {shapes}: {reason}")

        try:
            check_at(self._module.definition, sizes)
        except DefinitionError as error:
            raise refusal(error) from None
        if max(call.chunks) > MOST_CHUNKS or not fits_in_memory(workspace_bytes + self._threads * call.scratch_bytes):
            raise refusal("there is not enough memory.")

    def _fast_path(self, program: Program, free: Sequence[tuple[int, Buffer]]) -> Callable[..., bool] | None:
        """For arrays like these. None where each call has a constant to pack."""
        if self._origin.entry is None or any(arg.role == "constant" for _, arg in free):
            return None
        enter = builtin(self._origin.entry, program, [(arg, self._passed.index(n)) for n, arg in free])
        if enter is None or not self._module.executable.checks_indices:
            return enter

        def checked(*arrays: np.ndarray) -> bool:
            ran = enter(*arrays)
            program.check_indices()
            return ran

        return checked


def _check_type(arg: Buffer, array: object) -> None:
    if not isinstance(array, np.ndarray | DeviceArray):
        raise ArgumentError(f"{arg.label} must be a NumPy array, not {type(array).__name__}.")
    fits = len(arg.shape) == array.ndim and all(a == b or not is_fixed(a) for a, b in zip(arg.shape, array.shape))
    if not fits or array.dtype != arg.dtype:
        raise ArgumentError(f"{arg.label} must be {arg.dtype}{list(arg.shape)}, not {array.dtype}{list(array.shape)}.")


def _check_layout(arg: Buffer, array: Array) -> None:
    size = array.itemsize
    if array.size and any(
        n > 1 and got != want * size for n, got, want in zip(arg.shape, array.strides, arg.strides, strict=True)
    ):
        raise ArgumentError(
            f"{arg.label} is not laid out as declared (strides of {arg.strides} elements). For a contiguous one, "
            "use np.ascontiguousarray."
        )
    if arg.role == "output" and not array.flags.writeable:
        raise ArgumentError(f"The output {arg.label} is read-only.")
