"""From a state to an object file, and to that code as text."""

from collections.abc import Callable, Mapping
from functools import cache

from autosched.backends.cpu.dispatcher import dispatcher_source
from autosched.backends.cpu.emitter.emit import emit, phase_symbol
from autosched.backends.cpu.entry import entry_source
from autosched.backends.llvm.machine import assembly, object_code
from autosched.lowering.constants import Layouts
from autosched.lowering.lower import lower_state
from autosched.lowering.program import LoopProgram
from autosched.runtime.module import Code, EntryPoint
from autosched.schedule.state import State
from autosched.target import Hardware


@cache
def dispatcher(hardware: Hardware) -> bytes:
    return object_code(dispatcher_source(hardware), hardware)


@cache
def entry(hardware: Hardware) -> bytes:
    return object_code(entry_source(hardware), hardware)


def lower(state: State, hardware: Hardware, layouts: Layouts | None = None) -> LoopProgram:
    return lower_state(state, hardware.num_cores, layouts)


def code(program: LoopProgram, hardware: Hardware, alignments: Mapping[str, int]) -> Code:
    """Its vectors need no alignment."""
    phases = tuple(EntryPoint(phase_symbol(number), phase.chunk.extent) for number, phase in enumerate(program.phases))
    loadable, symbols = object_code(emit(program, hardware), hardware), tuple(program.symbols)
    return Code(loadable, dispatcher(hardware), phases, program.scratch_bytes, program.checks_indices, symbols)


def sources(program: LoopProgram, hardware: Hardware) -> dict[str, Callable[[], str]]:
    return {"ll": lambda: emit(program, hardware), "asm": lambda: assembly(emit(program, hardware), hardware)}
