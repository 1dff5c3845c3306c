"""The code that a network needs beside its layers'. It is made afresh on loading, so that it may change."""

from functools import cache

from autosched.codegen.dispatcher import dispatcher_source
from autosched.codegen.llvm import Function, Source
from autosched.codegen.machine import object_code
from autosched.runtime.module import Code, Phase
from autosched.target import Hardware


@cache
def services(hardware: Hardware) -> Code:
    """The dispatcher, and a call that writes the processor's count of ticks to its one buffer."""
    source = Source(hardware.isa)
    fn = Function(source, "autosched_clock", {"buffers": "ptr", "scratch": "ptr", "begin": "int64", "end": "int64"})
    ticks = fn.emit(fn.declare("llvm.readcyclecounter", "i64", []), "int64")
    fn.store(fn.load(fn.parameters[0], "ptr"), ticks)
    clock, dispatcher = (object_code(text, hardware) for text in (source.text(), dispatcher_source(hardware)))
    return Code(clock, dispatcher, (Phase(fn.name, 1),), 0, False)
