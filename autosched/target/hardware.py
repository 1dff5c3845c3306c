"""A processor, as far as scheduling and code generation need to know it."""

from __future__ import annotations

import dataclasses
import numbers
from dataclasses import dataclass
from typing import Any

from autosched.errors import AutoschedError
from autosched.target.features import enabled_features, usable_features

MAX_CORES = 1024
_ISAS = {"x86_64": ("avx512", "avx2", "avx", "sse"), "aarch64": ("neon",)}


class TargetError(AutoschedError):
    """A target cannot be understood, or does not fit the machine that should run it."""


@dataclass(frozen=True, slots=True)
class Hardware:
    """A target with nothing left open."""

    triple: str
    cpu: str
    """LLVM's name. Code is tuned for it, but takes its instructions from `features` alone."""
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

    def __str__(self) -> str:
        return f"{self.model} ({self.isa}, {self.num_cores} core{'s' * (self.num_cores != 1)})"

    def lacks(self, other: Hardware) -> list[str]:
        """What code for `other` may use and this processor does not have."""
        if other.arch != self.arch:
            return [other.arch]
        return sorted(usable_features(other.arch, other.features) - enabled_features(self.features))

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @staticmethod
    def from_json(data: Any) -> Hardware:
        if not isinstance(data, dict):
            raise TargetError("a description of hardware must be a JSON object")
        fields = dataclasses.fields(Hardware)
        for field in fields:
            value = data.get(field.name)
            if type(value).__name__ != field.type or (type(value) is int and not 0 < value < 2**40):
                raise TargetError(f"a description of hardware has no valid {field.name!r}")
        if data["isa"] not in _ISAS.get(data["arch"], ()):
            raise TargetError(f"unknown instruction set {data['isa']!r} on {data['arch']!r}; try a newer autosched")
        return Hardware(**{field.name: data[field.name] for field in fields})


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
