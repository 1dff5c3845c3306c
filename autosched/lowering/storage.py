"""Decide where each buffer of a program lives, and with which strides."""

from collections.abc import Sequence
from dataclasses import replace

from autosched.lowering.loops import Storage
from autosched.lowering.program import LoopProgram
from autosched.runtime.memory import ALIGNMENT, BumpAllocator, aligned
from autosched.runtime.module import SCRATCH_HEADER
from autosched.schedule.nest import Nest
from autosched.te.definition import Definition

_CONFLICT = 512  # rows that are a multiple of this apart share few cache sets


def _padded_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    """Rows start on a cache line, and are never a large power of two apart."""
    strides, size = [], itemsize
    for extent in reversed(shape):
        if size > 2 * ALIGNMENT and extent > 1:
            size = aligned(size)
            size += ALIGNMENT * (size % _CONFLICT == 0)
        strides.append(size // itemsize)
        size *= extent
    return tuple(reversed(strides))


def allocate_storage(program: LoopProgram, definition: Definition, nests: Sequence[Nest]) -> LoopProgram:
    """A call's address table holds the arguments that are not constants, then the packings, then the workspace.

    t: temp float32[100, 128]   →   t: temp float32[20, 128] per thread, with rows 144 apart

    A temporary holds its stage's region. That of an attached stage is in its thread's scratch memory.
    """
    passed = [arg for arg in definition.args if arg.role != "constant"]
    storage = {arg.name: Storage(arg, slot) for slot, arg in enumerate(passed)}
    storage |= {each.name: Storage(each) for each in definition.buffers if each.role == "table"}
    workspace = len(passed) + len(program.packings)
    shared, scratch = BumpAllocator(), BumpAllocator(SCRATCH_HEADER)
    for nest in (nest for nest in nests if nest.analysis.buffer.role == "temp"):
        buffer, shape = nest.analysis.buffer, tuple(map(int, nest.extent[0, : nest.analysis.spatial]))
        buffer = replace(buffer, shape=shape, strides=_padded_strides(shape, buffer.itemsize))
        slot, memory = (workspace, shared) if nest.parent is None else (None, scratch)
        storage[buffer.name] = Storage(buffer, slot, memory.offset(buffer.name, buffer.nbytes))
    storage |= {name: replace(each, slot=n) for n, (name, each) in enumerate(program.storage.items(), len(passed))}
    return replace(program, storage=storage, workspace_bytes=shared.size, scratch_bytes=scratch.size)
