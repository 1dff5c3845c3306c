"""A compiled task, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from autosched.runtime.packing import Packing
from autosched.te.dag import Buffer
from autosched.te.definition import Definition
from autosched.te.dim import Size, Symbol

# A thread's scratch memory starts with a flag for an index out of range, room for the floating-point status, and zeros
# that masked loads read.
SCRATCH_STATUS, SCRATCH_ZEROS, ZERO_BYTES = 32, 64, 4608
SCRATCH_HEADER = SCRATCH_ZEROS + ZERO_BYTES
MOST_CHUNKS = (1 << 31) - 1  # the dispatcher counts them in half a word


@dataclass(frozen=True, slots=True)
class EntryPoint:
    """A function `(buffers, scratch, first chunk, end)`. All its chunks finish before the next phase starts.

    On a GPU it is a kernel, and its chunks are blocks. It takes a flag for an index out of range, some addresses of
    the table, and the symbols.
    """

    symbol: str
    chunks: Size
    threads: int = 0
    """Of a block."""
    slots: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class Code:
    code: bytes
    """An object file, a cubin or OpenCL text."""
    dispatcher: bytes
    phases: tuple[EntryPoint, ...]
    scratch_bytes: Size
    checks_indices: bool
    symbols: tuple[Symbol, ...] = ()
    """Their values end the address table."""


NO_CODE = Code(b"", b"", (), 0, False)


@dataclass(frozen=True, slots=True)
class Module:
    """A call's address table has the arguments that are not constants, the packings, the workspace and the symbols."""

    executable: Code
    definition: Definition
    packings: tuple[Packing, ...]
    workspace_bytes: Size

    @property
    def args(self) -> tuple[Buffer, ...]:
        return self.definition.args

    def pack(
        self,
        packing: Packing,
        constants: Mapping[int, np.ndarray],
        cache: dict[Any, Any] | None = None,
        into: np.ndarray | None = None,
    ) -> np.ndarray:
        """`cache` keeps the stages that were computed from these same constants, for the next call."""
        stages = {} if cache is None else cache.setdefault(self.definition.key, {})
        return packing.make(self.definition, constants, stages, into)
