"""The settings that all runners share."""

from dataclasses import dataclass

from autosched.arguments import check_duration, whole_number
from autosched.errors import ArgumentError
from autosched.measure.timing import SamplingPlan
from autosched.records.record import MeasureInput

_SAMPLING_SHARE = 0.6
"""Of the timeout: adaptive sampling must never be what exceeds it."""

WHICH_DEVICE = 'Name the GPU in the target, as in "cuda -device=A100", or set CUDA_VISIBLE_DEVICES.'


@dataclass(frozen=True, slots=True)
class Settings:
    """See `LocalRunner`."""

    timeout: float = 10
    number: int | None = None
    repeat: int | None = None
    min_repeat_ms: float | None = None
    cooldown_interval: float = 0
    enable_cpu_cache_flush: bool | None = None

    def __post_init__(self) -> None:
        check_duration("timeout", self.timeout, zero=False)
        for name in ("number", "repeat"):
            object.__setattr__(self, name, whole_number(name, getattr(self, name), 1))
        check_duration("min_repeat_ms", 0 if self.min_repeat_ms is None else self.min_repeat_ms, zero=True)
        check_duration("cooldown_interval", self.cooldown_interval, zero=True)
        if (flush := self.enable_cpu_cache_flush) not in (None, True, False):
            raise ArgumentError(f"enable_cpu_cache_flush must be True, False or None, not {flush!r}")
        if (self.repeat or 1) * (self.min_repeat_ms or 0) / 1000 >= self.timeout:
            raise ArgumentError(f"repeat × min_repeat_ms does not fit into timeout={self.timeout} s: raise the timeout")

    @property
    def plan(self) -> SamplingPlan:
        sample_seconds = None if self.min_repeat_ms is None else self.min_repeat_ms / 1000
        return SamplingPlan(self.number, self.repeat, sample_seconds, _SAMPLING_SHARE * self.timeout)

    def trial_timeout(self, *, against_best: bool) -> float:
        """The best schedule gets as many samples as the user wants of the candidate, not at the candidate's cost."""
        return self.timeout * (2 if against_best and (self.number or self.repeat or self.min_repeat_ms) else 1)

    def cold_bytes(self, inp: MeasureInput) -> int:
        own_caches = 0 if inp.hardware.gpu else inp.hardware.l2_bytes * inp.hardware.num_cores
        beyond_cache = 2 * max(inp.hardware.l3_bytes, own_caches)
        if self.enable_cpu_cache_flush is None:
            return min(2 * inp.weight_bytes, beyond_cache)  # activations and other programs share the cache too
        return beyond_cache if self.enable_cpu_cache_flush else 0
