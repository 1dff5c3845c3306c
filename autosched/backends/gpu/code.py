"""From a state to the code that a driver loads, and to that code as text."""

from collections.abc import Callable, Mapping

from autosched.backends.gpu import nvrtc
from autosched.backends.gpu.emitter.emit import emit, kernel_symbol, parameters
from autosched.backends.gpu.lowering.lower import lower_state
from autosched.backends.gpu.lowering.program import FAILED, SHARED, GpuProgram, assignments, expressions
from autosched.backends.gpu.memory import VECTOR_BYTES
from autosched.errors import ScheduleError
from autosched.lowering.constants import Layouts
from autosched.runtime.module import Code, EntryPoint
from autosched.schedule.state import State
from autosched.target import Hardware, TargetError
from autosched.target.dots import dots_of
from autosched.target.features import enabled_features
from autosched.te import ir
from autosched.te.dtype import FLOAT64


def lower(state: State, hardware: Hardware, layouts: Layouts | None = None) -> GpuProgram:
    return lower_state(state, "shuffle" in enabled_features(hardware.features), layouts)


def _check(program: GpuProgram, hardware: Hardware) -> None:
    assert hardware.gpu
    for kernel in program.kernels:
        shared = (program.arrays[name].buffer for name in kernel.writes if program.arrays[name].space == SHARED)
        nbytes = sum(-(-each.nbytes // VECTOR_BYTES) * VECTOR_BYTES for each in shared)
        if kernel.thread.hint > hardware.gpu.threads or nbytes > hardware.gpu.shared_bytes:
            raise ScheduleError(
                f"A block of {kernel.thread.hint} threads and {nbytes:,} bytes is too large for {hardware}, which "
                f"allows {hardware.gpu.threads} and {hardware.gpu.shared_bytes:,}."
            )
        statements = list(assignments(kernel.body))
        if missing := {each.instruction for each in statements} - {"", *(dot.name for dot in dots_of(hardware))}:
            raise ScheduleError(f"The schedule uses {missing.pop()}, which {hardware} does not have.")
        types = {node.dtype for each in expressions(kernel.body) for node in ir.walk(each)}
        if FLOAT64 in types and "float64" not in enabled_features(hardware.features):
            raise TargetError(f"{hardware} cannot compute in float64. Use float32, or another target.")


def code(program: GpuProgram, hardware: Hardware, alignments: Mapping[str, int]) -> Code:
    _check(program, hardware)
    text, phases = emit(program, hardware.arch, alignments), []
    for number, kernel in enumerate(program.kernels):
        slots = tuple(program.arrays[name].slot for name in parameters(program, kernel))
        phases.append(EntryPoint(kernel_symbol(number), kernel.block.extent, kernel.thread.hint, slots))
    loadable = nvrtc.compile_cuda(text, hardware.cpu).cubin if hardware.arch == "cuda" else text.encode()
    return Code(
        loadable, b"", tuple(phases), 0, any(FAILED in each.writes for each in program.kernels), program.symbols
    )


def sources(program: GpuProgram, hardware: Hardware) -> dict[str, Callable[[], str]]:
    def text() -> str:
        return emit(program, hardware.arch, {})

    ptx = {"ptx": lambda: nvrtc.compile_cuda(text(), hardware.cpu).ptx} if hardware.arch == "cuda" else {}
    return {hardware.arch: text, **ptx}
