"""A processor, as far as scheduling and code generation need to know it."""

from __future__ import annotations

import dataclasses
import numbers
from dataclasses import dataclass
from typing import Any

from autosched.errors import AutoschedError
from autosched.spellings import also_takes
from autosched.target.features import enabled_features, usable_features

MAX_CORES = 1024
_ISAS = {"x86_64": ("avx512", "avx2", "avx", "sse"), "aarch64": ("neon",)}
_GPU_ISAS = {"cuda": ("cuda",), "opencl": ("opencl",)}


class TargetError(AutoschedError):
    """A target cannot be understood, or does not fit the machine that should run it."""


@dataclass(frozen=True, slots=True)
class Gpu:
    threads: int
    shared_bytes: int
    """The most of one block, like `threads`."""
    resident_threads: int
    lanes: int
    """Float32 multiply-adds in a cycle. Of one core, like `resident_threads`."""
    bytes_per_cycle: int
    """From memory to all cores."""


@dataclass(frozen=True, slots=True)
class Hardware:
    """A target with nothing left open. A GPU's cores are its multiprocessors, and their `l1_bytes` shared memory."""

    triple: str
    cpu: str
    """LLVM's name, or a GPU's generation. Code is tuned for it, but takes its instructions from `features` alone."""
    features: str
    """As LLVM takes them: "+avx2,-avx512f"."""
    arch: str
    isa: str
    model: str
    """The name that the processor is sold under. Times are comparable only within one model."""
    vector_bytes: int
    vector_registers: int
    has_fma: bool
    num_cores: int
    cache_line_bytes: int
    l1_bytes: int
    l2_bytes: int
    """Of one core, like `l1_bytes`."""
    l3_bytes: int
    """The last level, of all cores together."""
    gpu: Gpu | None = None

    def __str__(self) -> str:
        if self.gpu:
            return f"{self.model} ({self.cpu})"
        return f"{self.model} ({self.isa}, {self.num_cores} core{'s' * (self.num_cores != 1)})"

    def lacks(self, other: Hardware) -> list[str]:
        """What code for `other` may use and this processor does not have."""
        if other.arch != self.arch:
            return [other.arch]
        if self.gpu and other.gpu:
            # Machine code runs on the later minor versions of its generation.
            fits = self.cpu[:-1] == other.cpu[:-1] and self.cpu >= other.cpu
            room = self.gpu.threads >= other.gpu.threads and self.gpu.shared_bytes >= other.gpu.shared_bytes
            missing = sorted(enabled_features(other.features) - enabled_features(self.features))
            return [other.cpu] * (not fits) + ["room for its blocks"] * (not room) + missing
        return sorted(usable_features(other.arch, other.features) - enabled_features(self.features))

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in dataclasses.asdict(self).items() if value is not None}

    @staticmethod
    def from_json(data: Any) -> Hardware:
        fields = _checked(Hardware, data)
        if data["isa"] not in (_ISAS | _GPU_ISAS).get(data["arch"], ()):
            raise TargetError(f"unknown instruction set {data['isa']!r} on {data['arch']!r}; try a newer autosched")
        return Hardware(**fields, gpu=Gpu(**_checked(Gpu, data.get("gpu"))) if data["arch"] in _GPU_ISAS else None)


def _checked(kind: Any, data: Any) -> dict[str, Any]:
    """The fields that have no default."""
    if not isinstance(data, dict):
        raise TargetError("a description of hardware must be a JSON object")
    fields = [field for field in dataclasses.fields(kind) if field.default is dataclasses.MISSING]
    for field in fields:
        value = data.get(field.name)
        if type(value).__name__ != field.type or (type(value) is int and not 0 < value < 2**40):
            raise TargetError(f"a description of hardware has no valid {field.name!r}")
    return {field.name: data[field.name] for field in fields}


@dataclass(frozen=True, slots=True)
class Setting:
    """Where a task runs."""

    hardware: Hardware
    weight_bytes: int = 0
    """The constants of its whole network, which pass through the caches between two of its runs."""


@dataclass(frozen=True, slots=True)
class HardwareParams:
    """Overrides for what a target says or the machine reports. `None` overrides nothing."""

    num_cores: int | None = None
    vector_unit_bytes: int | None = None
    cache_line_bytes: int | None = None

    def __post_init__(self) -> None:
        self._check("num_cores", range(1, MAX_CORES + 1), f"a whole number from 1 to {MAX_CORES}")
        self._check("vector_unit_bytes", (16, 32, 64), "16, 32 or 64")
        self._check("cache_line_bytes", (16, 32, 64, 128, 256), "a power of two from 16 to 256")

    def _check(self, name: str, allowed: range | tuple[int, ...], wanted: str) -> None:
        value = getattr(self, name)
        if value is None:
            return
        if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) not in allowed:
            raise TargetError(f"{name} must be {wanted}, not {value!r}")
        object.__setattr__(self, name, int(value))

    def over(self, other: HardwareParams) -> HardwareParams:
        """These overrides, and those of `other` that these leave open."""
        pairs = zip(dataclasses.astuple(self), dataclasses.astuple(other), strict=True)
        return HardwareParams(*(own or fallback for own, fallback in pairs))

    def apply(self, hardware: Hardware) -> Hardware:
        vector_bytes = self.vector_unit_bytes or hardware.vector_bytes
        if vector_bytes > hardware.vector_bytes:
            raise TargetError(
                f"vector_unit_bytes={vector_bytes}, but {hardware.isa} has vectors of {hardware.vector_bytes} bytes. "
                "Leave it out, or name a processor with wider vectors in -mcpu."
            )
        return dataclasses.replace(
            hardware,
            num_cores=self.num_cores or hardware.num_cores,
            vector_bytes=vector_bytes,
            cache_line_bytes=self.cache_line_bytes or hardware.cache_line_bytes,
        )


HardwareParams.__init__ = also_takes(  # type: ignore[method-assign]
    "max_shared_memory_per_block", "max_local_memory_per_block", "max_threads_per_block", "max_vthread_extent",
    "warp_size", "target", "target_host",
)(HardwareParams.__init__)  # fmt: skip
