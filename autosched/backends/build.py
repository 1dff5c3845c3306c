"""From a schedule to something that runs."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from autosched.backends.backend import backend_of
from autosched.backends.cpu.dispatcher import dispatcher_source
from autosched.backends.cpu.emitter.emit import phase_symbol
from autosched.backends.cpu.entry import entry_source
from autosched.backends.llvm.machine import assembly, object_code
from autosched.errors import ArgumentError, AutoschedError
from autosched.lowering.constants import Layouts
from autosched.lowering.lower import lower_state
from autosched.lowering.program import LoopProgram
from autosched.runtime.kernel import Kernel
from autosched.runtime.module import Code, EntryPoint, Module
from autosched.schedule.schedule import Schedule
from autosched.target import Hardware, Target, why_not_runnable
from autosched.target.dots import needing_only


@cache
def dispatcher(hardware: Hardware) -> bytes:
    return object_code(dispatcher_source(hardware), hardware)


@cache
def _entry(hardware: Hardware) -> bytes:
    return object_code(entry_source(hardware), hardware)


def compile_schedule(schedule: Schedule, hardware: Hardware, layouts: Layouts | None = None) -> Module:
    """Runs LLVM in this process."""
    program = lower_state(state := schedule.state(), hardware.num_cores, layouts)
    phases = tuple(EntryPoint(phase_symbol(number), phase.chunk.extent) for number, phase in enumerate(program.phases))
    code = object_code(backend_of(hardware).emit(program, hardware), hardware)
    symbols = tuple(program.symbols)
    executable = Code(code, dispatcher(hardware), phases, program.scratch_bytes, program.checks_indices, symbols)
    definition = schedule.task.variant(schedule.variant).with_constants_of(state.definition)
    return Module(executable, definition, program.packings, program.workspace_bytes)


def build(sch: Schedule, args: Sequence[Any], target: Target | str | None = None) -> Kernel:
    """The kernel for a schedule and its arguments, as `SearchTask.apply_best` gives them."""
    _check(sch, args)
    target = Target.of(target)
    hardware = needing_only(target.hardware, sch.instructions)

    def source(form: str) -> str:
        text = backend_of(hardware).emit(lower_state(sch.state(), hardware.num_cores), hardware)
        return text if form == "ll" else assembly(text, hardware)

    module = compile_schedule(sch, hardware)
    return Kernel(module, target.threads_here, source, why_not_runnable(hardware), entry=_entry(hardware))


def lower(sch: Schedule, args: Sequence[Any], *, simple_mode: bool = True) -> LoopProgram:
    """The loop program of a schedule, for printing. There is only one mode."""
    _check(sch, args)
    return lower_state(sch.state())


def _check(sch: Schedule, args: Sequence[Any]) -> None:
    if not isinstance(sch, Schedule):
        raise AutoschedError(f"Expected a schedule from SearchTask.apply_best, not {type(sch).__name__}.")
    wanted = [(str(arg.shape), arg.dtype) for arg in sch.task.definition.args]  # whatever the hints are
    if (
        not isinstance(args, Sequence)
        or [(str(getattr(arg, "shape", None)), getattr(arg, "dtype", None)) for arg in args] != wanted
    ):
        raise ArgumentError("These are not the schedule's arguments. Pass those that apply_best gave, in their order.")
