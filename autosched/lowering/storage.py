"""Decide where each buffer of a program lives, and with which strides."""

from dataclasses import replace

from autosched.lowering.loops import Storage, tiles_in
from autosched.lowering.program import LoopProgram
from autosched.runtime.memory import ALIGNMENT, BumpAllocator, aligned
from autosched.runtime.module import SCRATCH_HEADER
from autosched.te.definition import Definition
from autosched.te.dim import Size, ceil_div

_CONFLICT = 512  # rows that are a multiple of this apart share few cache sets


def _padded_strides(shape: tuple[Size, ...], itemsize: int) -> tuple[Size, ...]:
    """Rows start on a cache line, and are never a large power of two apart."""
    strides: list[Size] = []
    size: Size = itemsize
    for extent in reversed(shape):
        if not isinstance(size, int):
            size = (ceil_div(size, ALIGNMENT) // 2 * 2 + 1) * ALIGNMENT if extent != 1 else size
        elif size > 2 * ALIGNMENT and extent != 1:
            size = aligned(size)
            size += ALIGNMENT * (size % _CONFLICT == 0)
        strides.append(size // itemsize)
        size *= extent
    return tuple(reversed(strides))


def allocate_storage(program: LoopProgram, definition: Definition) -> LoopProgram:
    """A call's address table holds the arguments that are not constants, the packings, the workspace and the symbols.

    t: temp float32[100, 128]   →   t: temp float32[20, 128] per thread, with rows 144 apart

    A temporary holds its stage's region. That of an attached stage is in its thread's scratch memory.
    """
    passed = [arg for arg in definition.args if arg.role != "constant"]
    storage = {arg.name: Storage(arg, slot) for slot, arg in enumerate(passed)}
    storage |= {each.name: Storage(each) for each in definition.buffers if each.role == "table"}
    workspace = len(passed) + len(program.packings)
    shared, scratch = BumpAllocator(), BumpAllocator(SCRATCH_HEADER)
    tiles = [tile for phase in program.phases for tile in tiles_in(phase.body)]
    for tile in sorted(tiles, key=lambda tile: definition.positions[tile.target.buffer]):
        if (buffer := (nest := tile.nest).analysis.buffer).role != "temp":
            continue
        shape = list(buffer.shape) if tile.sweep else [span.capacity for span in tile.spans]
        if padded := any(span.axis.is_open and span.element is tile.vector for span in tile.spans[-1:]):
            shape[-1] = ceil_div(shape[-1], nest.lanes) * nest.lanes
        buffer = replace(buffer, shape=tuple(shape), strides=_padded_strides(tuple(shape), buffer.itemsize))
        nbytes = buffer.nbytes if not buffer.is_open else shape[0] * buffer.strides[0] * buffer.itemsize
        slot, memory = (workspace, shared) if nest.parent is None else (None, scratch)
        storage[buffer.name] = Storage(buffer, slot, memory.offset(buffer.name, nbytes), padded)
    storage |= {name: replace(each, slot=n) for n, (name, each) in enumerate(program.storage.items(), len(passed))}
    symbols = {symbol: slot for slot, symbol in enumerate(definition.symbols, workspace + 1)}
    return replace(program, storage=storage, workspace_bytes=shared.size, scratch_bytes=scratch.size, symbols=symbols)
