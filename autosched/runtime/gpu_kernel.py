"""One compiled task on a GPU."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from autosched.drivers.device import Block
from autosched.runtime.device_arrays import DeviceArray, adopted
from autosched.runtime.gpu.program import GpuProgram, GrowingBlock
from autosched.runtime.gpu.staging import Staging, with_gaps
from autosched.runtime.kernel import Kernel
from autosched.runtime.program import Invocation
from autosched.target import Hardware
from autosched.target.gpus import device_for
from autosched.te.dim import value


class _Loaded:
    """What a kernel keeps on its device: the code, its bound arrays, and room for the others."""

    def __init__(self, hardware: Hardware, resident: Mapping[int, np.ndarray]) -> None:
        self.device = device = device_for(hardware)
        self.blocks = {slot: Block.of(device, array) for slot, array in resident.items()}
        self.staging, self.workspace = Staging(device), GrowingBlock(device)
        self.program: GpuProgram | None = None


class GpuKernel(Kernel):
    """NumPy's arrays are copied in and out. Those of the GPU pass by DLPack. A call returns when it has finished."""

    def get_source(self, fmt: str = "") -> str:
        """The text, which is in "cuda" or "opencl"; or for CUDA, "ptx"."""
        return self._origin.source(fmt or self._origin.hardware.arch)

    def _on_host(self, name: str, array: Any) -> Any:
        own = array if isinstance(array, np.ndarray) else adopted(name, array, device_for(self._origin.hardware))
        return np.asarray(own) if isinstance(own, DeviceArray) else own

    @cached_property
    def _loaded(self) -> _Loaded:
        bound = {slot: self._bound[n] for slot, n in enumerate(self._passed) if n in self._bound}
        packed = {slot: each for slot, each in enumerate(self._packed, len(self._passed)) if each is not None}
        return _Loaded(self._origin.hardware, {slot: with_gaps(each) for slot, each in bound.items()} | packed)

    def __call__(self, *arrays: Any) -> None:
        module, loaded = self._module, self._loaded
        labels = [arg.label for _, arg in self._free] + [""] * len(arrays)
        given, sizes, _ = self._accept([adopted(label, each, loaded.device) for label, each in zip(labels, arrays)])
        constants = {n: np.asarray(given[n]) for n, arg in enumerate(module.args) if arg.role == "constant"}
        moving = {slot: given[n] for slot, n in enumerate(self._passed) if n not in self._bound}
        cache: dict[Any, Any] = {}
        for slot, (packing, ready) in enumerate(zip(module.packings, self._packed), len(self._passed)):
            moving |= {slot: module.pack(packing, constants, cache)} if ready is None else {}
        outputs = [slot for slot, n in enumerate(self._passed) if module.args[n].role == "output"]
        symbols = [sizes[each.name] for each in module.executable.symbols]
        call = Invocation(module.executable, [0] * (len(self._passed) + len(self._packed) + 1) + symbols)
        if sizes:
            self._check_sizes(sizes, given, call, 0)
        with loaded.device.lock, loaded.staging.addresses(moving, outputs) as addresses:
            addresses |= {slot: block.address for slot, block in loaded.blocks.items()}
            workspace = loaded.workspace.reserve(value(module.workspace_bytes, sizes)).address
            program = loaded.program = loaded.program or GpuProgram([call], loaded.device)
            program.words[:] = [*(addresses[slot] for slot in range(len(addresses))), workspace, *symbols]
            program.resize(np.array(call.chunks, np.int64))
            program.run()
