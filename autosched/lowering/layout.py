"""Where each buffer of a program lives, and with which strides."""

from dataclasses import replace

from autosched.lowering.loops import Storage
from autosched.runtime.memory import ALIGNMENT, BumpAllocator, aligned
from autosched.runtime.module import SCRATCH_HEADER
from autosched.runtime.packing import Packing
from autosched.schedule.nest import Nest
from autosched.te.dag import Buffer, dense_strides
from autosched.te.definition import Definition

_CONFLICT = 512  # rows that are a multiple of this apart share few cache sets


def padded_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    """Rows start on a cache line, and are never a large power of two apart."""
    strides, size = [], itemsize
    for extent in reversed(shape):
        if size > 2 * ALIGNMENT and extent > 1:
            size = aligned(size)
            size += ALIGNMENT * (size % _CONFLICT == 0)
        strides.append(size // itemsize)
        size *= extent
    return tuple(reversed(strides))


class Layout:
    """A call's address table holds the arguments that are not constants, then the packings, then the workspace."""

    def __init__(self, definition: Definition) -> None:
        passed = [arg for arg in definition.args if arg.role != "constant"]
        self._passed = len(passed)
        self._storage = {arg.name: Storage(arg, slot) for slot, arg in enumerate(passed)}
        self._storage |= {each.name: Storage(each) for each in definition.buffers if each.role == "table"}
        self._shared: list[str] = []
        self.packings: list[Packing] = []
        self.workspace, self.scratch = BumpAllocator(), BumpAllocator(SCRATCH_HEADER)

    def allocate(self, nest: Nest) -> None:
        """A temporary holds its stage's region. That of an attached stage belongs to one thread."""
        buffer = nest.analysis.buffer
        if buffer.role != "temp":
            return
        shape = tuple(int(size) for size in nest.extent[0, : nest.analysis.spatial])
        buffer = replace(buffer, shape=shape, strides=padded_strides(shape, buffer.itemsize))
        if nest.parent is None:
            self._shared.append(buffer.name)
        memory = self.workspace if nest.parent is None else self.scratch
        self._storage[buffer.name] = Storage(buffer, None, memory.offset(buffer.name, buffer.nbytes))

    def pack(self, packing: Packing, label: str) -> Buffer:
        if packing not in self.packings:
            self.packings.append(packing)
        number = self.packings.index(packing)
        buffer = Buffer(f"p{number}", packing.shape, packing.dtype, "constant", dense_strides(packing.shape), label)
        return self._storage.setdefault(
            buffer.name, Storage(buffer, self._passed + number, packed=bool(packing.pieces))
        ).buffer

    def storage(self) -> dict[str, Storage]:
        workspace = self._passed + len(self.packings)
        return {
            name: replace(each, slot=workspace) if name in self._shared else each
            for name, each in self._storage.items()
        }
