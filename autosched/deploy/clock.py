"""The call that a profile puts between layers."""

from functools import cache

from autosched.codegen.build import dispatcher
from autosched.codegen.llvm import Function, Source
from autosched.codegen.machine import object_code
from autosched.runtime.module import Code, Phase
from autosched.target import Hardware


@cache
def clock(hardware: Hardware) -> Code:
    """Writes the processor's count of ticks, which pass at a fixed rate, to its one buffer."""
    source = Source(hardware.isa)
    fn = Function(source, "autosched_clock", {"buffers": "ptr", "scratch": "ptr", "begin": "int64", "end": "int64"})
    ticks = fn.emit(fn.declare("llvm.readcyclecounter", "i64", []), "int64")
    fn.store(fn.load(fn.parameters[0], "ptr"), ticks)
    return Code(object_code(source.text(), hardware), dispatcher(hardware), (Phase(fn.name, 1),), 0, False)
