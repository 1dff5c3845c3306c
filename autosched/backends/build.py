"""From a schedule to something that runs."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from autosched.backends.backend import backend_of
from autosched.backends.cpu.code import entry
from autosched.backends.gpu.lowering.lower import lower_state as lower_for_gpu
from autosched.errors import ArgumentError, AutoschedError, ScheduleError
from autosched.lowering.constants import Layouts
from autosched.lowering.lower import lower_state
from autosched.runtime.gpu.kernel import GpuKernel
from autosched.runtime.kernel import Kernel
from autosched.runtime.module import Module
from autosched.schedule.schedule import Schedule
from autosched.target import Hardware, Target, why_not_runnable
from autosched.target.dots import needing_only


def compile_schedule(
    schedule: Schedule, hardware: Hardware, layouts: Layouts | None = None, alignments: Mapping[str, int] | None = None
) -> Module:
    """Runs LLVM, or NVIDIA's compiler, in this process."""
    backend, state = backend_of(hardware), schedule.state()
    if schedule.is_for_gpu != bool(hardware.gpu):
        raise ScheduleError(f"The schedule is not one for a {backend.name}. Name the target that it was tuned for.")
    program = backend.lower(state, hardware, layouts)
    definition = schedule.task.variant(schedule.variant).with_constants_of(state.definition)
    executable = backend.code(program, hardware, alignments or {})
    return Module(executable, definition, program.packings, program.workspace_bytes)


def build(sch: Schedule, args: Sequence[Any], target: Target | str | None = None) -> Kernel:
    """The kernel for a schedule and its arguments, as `SearchTask.apply_best` gives them."""
    _check(sch, args)
    target = Target.of(target)
    hardware = needing_only(target.hardware, sch.instructions)

    def source(form: str) -> str:
        backend = backend_of(hardware)
        forms = backend.sources(backend.lower(sch.state(), hardware, None), hardware)
        if form not in forms:
            raise ArgumentError(f"The source comes as {' or '.join(map(json.dumps, forms))}, not {form!r}.")
        return forms[form]()

    module = compile_schedule(sch, hardware)
    if hardware.gpu:
        return GpuKernel(module, hardware, source)
    return Kernel(module, target.threads_here, source, why_not_runnable(hardware), entry=entry(hardware))


def lower(sch: Schedule, args: Sequence[Any], *, simple_mode: bool = True) -> object:
    """The loop program of a schedule, for printing. There is only one mode."""
    _check(sch, args)
    return lower_for_gpu(sch.state()) if sch.is_for_gpu else lower_state(sch.state())


def _check(sch: Schedule, args: Sequence[Any]) -> None:
    if not isinstance(sch, Schedule):
        raise AutoschedError(f"Expected a schedule from SearchTask.apply_best, not {type(sch).__name__}.")
    wanted = [(str(arg.shape), arg.dtype) for arg in sch.task.definition.args]  # whatever the hints are
    if (
        not isinstance(args, Sequence)
        or [(str(getattr(arg, "shape", None)), getattr(arg, "dtype", None)) for arg in args] != wanted
    ):
        raise ArgumentError("These are not the schedule's arguments. Pass those that apply_best gave, in their order.")
