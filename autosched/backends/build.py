"""From a schedule to something that runs."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from autosched.backends.backend import backend_of
from autosched.backends.cpu.code import entry
from autosched.backends.gpu.lowering.lower import lower_state as lower_for_gpu
from autosched.errors import ArgumentError, AutoschedError, ScheduleError
from autosched.lowering.constants import Layouts
from autosched.lowering.lower import lower_state
from autosched.runtime import kernel_file
from autosched.runtime.gpu_kernel import GpuKernel
from autosched.runtime.kernel import Kernel, Origin
from autosched.runtime.module import Module
from autosched.runtime.network.file import Parts, from_bytes
from autosched.schedule.schedule import Schedule
from autosched.spellings import also_takes
from autosched.target import Hardware, Target, why_not_runnable
from autosched.target.cores import usable_cores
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


_BINDS = {"binds": "Arrays are passed in their declared layout."}


@also_takes(
    "runtime", "name", "binds", renamed={"inputs": "sch"}, refused=_BINDS | {"runtime": "Use Kernel.export for C."}
)
def build(
    sch: Schedule, args: Sequence[Any], target: Target | str | None = None, target_host: Target | str | None = None
) -> Kernel:
    """The kernel for a schedule and its arguments, as `SearchTask.apply_best` gives them."""
    _check(sch, args)
    target = Target.of(target, None, target_host)
    return _kernel(sch, needing_only(target.hardware, sch.instructions), target.threads_here)


def _kernel(schedule: Schedule, hardware: Hardware, threads: int) -> Kernel:
    module, clock = compile_schedule(schedule, hardware), partial(backend_of(hardware).runtime_support, hardware)
    origin = Origin(schedule, hardware, partial(source_of, schedule, hardware), clock, unpickle)
    if hardware.gpu:
        return GpuKernel(module, 1, origin)
    return Kernel(module, threads, origin._replace(obstacle=why_not_runnable(hardware), entry=entry(hardware)))


def source_of(schedule: Schedule, hardware: Hardware, form: str) -> str:
    backend = backend_of(hardware)
    forms = backend.sources(backend.lower(schedule.state(), hardware, None), hardware)
    if form not in forms:
        raise ArgumentError(f"The source comes as {' or '.join(map(json.dumps, forms))}, not {form!r}.")
    return forms[form]()


def rebuilt(parts: Parts, threads: int | None) -> Kernel:
    schedule, hardware, bound = kernel_file.contents(parts)
    return _kernel(schedule, hardware, threads or min(hardware.num_cores, usable_cores())).bind(**bound)


def unpickle(saved: bytes, threads: int) -> Kernel:
    """Pickles name this function, so it keeps its name and its place."""
    return rebuilt(from_bytes(saved), min(threads, usable_cores()))


@also_takes("name", "binds", "simple_mode", renamed={"inp": "sch"}, refused=_BINDS)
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
