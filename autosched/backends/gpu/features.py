"""What the cost model sees of each statement on a GPU, and the analytic estimate that it corrects.

Saved models hold the features' names. After a change, raise `SCHEMA_VERSION` and train the prior again.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from autosched.backends.gpu.estimate import KernelCost
from autosched.backends.gpu.memory import kernels_of
from autosched.schedule.binding import WARP
from autosched.schedule.nest import Nest
from autosched.target import Setting

SCHEMA_VERSION = 1001
"""Far from the CPU's, so that a saved model says which it is for."""
PRIOR_FILE = Path(__file__).with_name("prior.model")


class _Statement:
    def __init__(self, nest: Nest, kernel: KernelCost, number: int, setting: Setting) -> None:
        self.nest, self.kernel, self.cost, self.hardware = nest, kernel, kernel.stages[number], setting.hardware
        self.binding, self.spatial = self.cost.binding, nest.analysis.spatial
        self.cycles, self._bounds = kernel.cycles(number), kernel.bounds(number)
        self.is_lead = np.arange(len(nest.analysis.axes)) == self.binding.lead

    def share(self, limit: str) -> np.ndarray:
        return self._bounds[limit] / self.cycles

    def layouts(self, column: int) -> np.ndarray | int:
        """Of all shared operands, as digits of one number."""
        return sum(layout[:, column] * 3**n for n, layout in enumerate(self.binding.shared.values()))


def _per_instruction(of: np.ndarray, instructions: np.ndarray) -> np.ndarray:
    return of / np.maximum(instructions, 1)


_FEATURES: dict[str, Callable[[_Statement], ArrayLike]] = {
    # The stage
    "terms": lambda s: s.nest.analysis.reduction.size if s.nest.analysis.reduction else 1,
    "guarded": lambda s: any(access.guarded for access in s.nest.analysis.reads),
    "attached": lambda s: s.nest.parent is not None,
    "stages": lambda s: len(s.kernel.stages),  # of its kernel
    "tensor_cores": lambda s: s.binding.matrix is not None,
    # Blocks, and the occupancy of a core
    "threads": lambda s: s.kernel.threads,
    "busy_threads": lambda s: s.binding.threads / s.kernel.threads,
    "blocks": lambda s: s.kernel.blocks / s.hardware.num_cores,
    "resident_blocks": lambda s: s.kernel.resident,
    "resident_warps": lambda s: s.kernel.resident * s.kernel.threads / WARP,
    "waves": lambda s: s.kernel.share / s.kernel.resident,
    "registers": lambda s: s.kernel.registers,
    "register_pressure": lambda s: s.kernel.pressure,
    "shared_bytes": lambda s: s.kernel.shared_bytes,
    "demand": lambda s: s.kernel.demand,
    # Points computed, over the points that it has
    "redundancy": lambda s: (
        s.kernel.blocks
        * s.cost.pieces
        * s.cost.rounds
        * s.binding.tile.prod(axis=1, dtype=float)
        / s.nest.analysis.extents.prod(dtype=float)
    ),
    # A thread's tile
    "outputs": lambda s: s.cost.outputs,
    "virtual_threads": lambda s: s.binding.repeats[:, : s.spatial].prod(axis=1),
    "lead_register": lambda s: s.binding.register[:, s.is_lead].prod(axis=1),
    "lead_threads": lambda s: s.binding.counts[:, s.is_lead].prod(axis=1),
    "lead_tile": lambda s: s.binding.tile[:, s.is_lead].prod(axis=1),
    "reducing_threads": lambda s: s.binding.counts[:, s.spatial :].prod(axis=1),
    "unrolled_terms": lambda s: s.cost.terms,
    "steps": lambda s: s.cost.steps,
    "rounds": lambda s: s.cost.rounds,
    "pieces": lambda s: s.cost.pieces,
    # Shared memory
    "shared_operands": lambda s: len(s.cost.operands),
    "double_buffered": lambda s: s.binding.double,
    "transposed": lambda s: s.layouts(0),
    "padded": lambda s: s.layouts(1),
    "copied": lambda s: s.cost.copies.elements,
    "copy_wavefronts": lambda s: _per_instruction(s.cost.copies.wavefronts, s.cost.copies.instructions),
    "shared_width": lambda s: _per_instruction(s.cost.shared.elements, s.cost.shared.instructions),
    "shared_wavefronts": lambda s: _per_instruction(s.cost.shared.wavefronts, s.cost.shared.instructions),
    "arithmetic_per_read": lambda s: _per_instruction(s.cost.arithmetic, s.cost.shared.instructions),
    # Global memory, in the reduction's loops and around them
    "load_width": lambda s: _per_instruction(s.cost.loads.elements, s.cost.loads.instructions),
    "load_wavefronts": lambda s: _per_instruction(s.cost.loads.wavefronts, s.cost.loads.instructions),
    "loads_in_flight": lambda s: s.cost.loads.elements,
    "store_width": lambda s: _per_instruction(s.cost.ends.elements, s.cost.ends.instructions),
    "store_wavefronts": lambda s: _per_instruction(s.cost.ends.wavefronts, s.cost.ends.instructions),
    # How nearly each limit of `KernelCost.bounds` decides the time
    "issue": lambda s: s.share("issue"),
    "arithmetic": lambda s: s.share("arithmetic"),
    "first_cache": lambda s: s.share("first_cache"),
    "last_cache": lambda s: s.share("last_cache"),
    "memory": lambda s: s.share("memory"),
    "latency": lambda s: s.share("latency"),
    # In all
    "instructions": lambda s: s.cost.code,
    "cycles": lambda s: np.minimum(s.cycles, 1e30),
}
NAMES = tuple(_FEATURES)


def of_nests(nests: dict[str, Nest], setting: Setting) -> np.ndarray:
    """[row, statement, feature]"""
    matrix = np.empty((len(nests), len(NAMES), next(iter(nests.values())).rows), np.float32)
    for root, attached in kernels_of(nests.values()).items():
        kernel = KernelCost(members := [root, *attached], setting.hardware)
        for number, nest in enumerate(members):
            statement = _Statement(nest, kernel, number, setting)
            for column, feature in enumerate(_FEATURES.values()):
                matrix[list(nests).index(nest.analysis.name), column] = feature(statement)
    return np.ascontiguousarray(matrix.transpose(2, 0, 1))


def fits(matrix: np.ndarray) -> np.ndarray:
    """[row]: whether its blocks are within the GPU's limits."""
    return np.asarray(matrix[..., NAMES.index("demand")].max(axis=1) <= 1)
