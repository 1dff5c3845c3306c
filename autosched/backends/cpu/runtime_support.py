"""The code that a network needs beside its layers'."""

import hashlib
from functools import cache

from autosched.backends.cpu.dispatcher import PHASE_PARAMETERS, dispatcher_source
from autosched.backends.llvm.builder import Function
from autosched.backends.llvm.ir import POINTER, Source
from autosched.backends.llvm.machine import object_code
from autosched.runtime.module import Code, EntryPoint
from autosched.target import Hardware
from autosched.te.dtype import INT64


@cache
def runtime_support(hardware: Hardware, saved: Code | None = None) -> Code:
    """The dispatcher, and a call that writes the processor's count of ticks to its one buffer.

    The dispatcher belongs with this version's thread pool, so a `saved` one is used only if it is the same, which the
    call's name tells. That spares running LLVM's back end, whose pages would add 20 MiB to a server.
    """
    dispatcher = dispatcher_source(hardware)
    name = f"autosched_clock_{hashlib.sha256(dispatcher.encode()).hexdigest()[:16]}"
    if saved is not None and saved.phases[0].symbol == name:
        return saved
    source = Source(hardware)
    fn = Function(source, name, PHASE_PARAMETERS)
    ticks = fn.call("llvm.readcyclecounter", [], INT64)
    fn.store(fn.load(fn.parameters[0], POINTER), ticks)
    return Code(
        object_code(source.text(), hardware), object_code(dispatcher, hardware), (EntryPoint(name, 1),), 0, False
    )
