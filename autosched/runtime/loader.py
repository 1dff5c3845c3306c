"""Load an object into this process, with no linker and no file."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
import threading
import weakref
from functools import cache
from typing import Any

from autosched.errors import AutoschedError
from autosched.runtime import elf

_loaded: weakref.WeakValueDictionary[bytes, Library] = weakref.WeakValueDictionary()
_lock = threading.RLock()


class Library:
    """Its code is unloaded with the last reference to it."""

    def __init__(self, code: bytes) -> None:
        llvm = _llvm()
        external = undefined_symbols(code)
        for name in external:  # LLVM would abort on one that it cannot find
            llvm.add_symbol(name, _c_function(name))
        triple = llvm.get_process_triple() + "-elf" * (sys.platform == "win32")
        machine = llvm.Target.from_triple(triple).create_target_machine()
        # llvmlite's memory manager keeps code and constants together, as the small code model needs. But on x86 it
        # reserves no room for the addresses of external functions, and aborts.
        together = not (external and triple.startswith("x86"))
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine, use_lmm=together)
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()

    def address(self, symbol: str) -> int:
        address = int(self._engine.get_function_address(symbol))
        if not address:
            raise AutoschedError(f"The compiled code has no function {symbol!r}. It is damaged: compile it again.")
        return address


def load(code: bytes) -> Library:
    with _lock:
        library = _loaded.get(code)
        if library is None:
            library = _loaded[code] = Library(code)
        return library


def undefined_symbols(code: bytes) -> list[str]:
    """What an ELF object needs from outside. On macOS the process itself has all of the C library."""
    if not code.startswith(b"\x7fELF"):
        return []
    symbols = elf.symbols(elf.sections(code))
    return [name for name, _, section, _ in symbols if not section and name not in ("", "_GLOBAL_OFFSET_TABLE_")]


def _hold_across_fork() -> None:
    """A lock that another thread has at a fork would stay locked in the child for ever."""
    held: list[contextlib.ExitStack] = []

    def take() -> None:
        with contextlib.ExitStack() as locks:
            locks.enter_context(_lock)
            library = getattr(sys.modules.get("llvmlite.binding.ffi"), "lib", None)
            locks.enter_context(getattr(library, "_lock", contextlib.nullcontext()))
            held.append(locks.pop_all())

    def release() -> None:
        held.pop().close()

    os.register_at_fork(before=take, after_in_parent=release, after_in_child=release)


if hasattr(os, "register_at_fork"):
    _hold_across_fork()


@cache
def _llvm() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm


@cache
def _c_function(name: str) -> int:
    """On Windows that includes `__chkstk`, which probes the stack for a frame larger than a page."""
    for library in ("ucrtbase", "vcruntime140", "ntdll") if sys.platform == "win32" else (None, "libm.so.6"):
        try:
            return int(ctypes.cast(getattr(ctypes.CDLL(library), name), ctypes.c_void_p).value or 0)
        except (AttributeError, OSError):
            continue
    raise AutoschedError(f"The compiled code calls {name!r}, which this system's C library does not have.")
