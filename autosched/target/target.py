"""A target as the user gives it, and the hardware that it comes to."""

from __future__ import annotations

import functools
from dataclasses import dataclass

from autosched.target import machine
from autosched.target.cores import usable_cores
from autosched.target.cpus import BASELINE, CPUS, Caches
from autosched.target.features import enabled_features, vector_unit
from autosched.target.hardware import Hardware, HardwareParams, TargetError
from autosched.target.text import Options, parse
from autosched.target.triple import arch_of, local_triple


@dataclass(frozen=True, slots=True)
class TargetKind:
    name: str


class Target:
    """The processor to generate code for. "llvm" is this machine, with the cores that the process may use.

    The options are `-num-cores=`, `-mcpu=`, `-mattr=`, `-mtriple=` and `-device=arm_cpu`.
    `host` is a second target, which supplies the options that `text` leaves out.
    """

    kind = TargetKind("llvm")

    def __init__(self, text: str | Target = "llvm", host: str | Target | None = None) -> None:
        self._options: Options = _options_of(text) if host is None else _options_of(text).over(_options_of(host))
        self._params: HardwareParams = text._params if isinstance(text, Target) else HardwareParams()
        self._triple = _triple_of(self._options)

    @staticmethod
    def of(
        target: str | Target | None, hardware_params: HardwareParams | None = None, host: str | Target | None = None
    ) -> Target:
        """The target that a public function's arguments describe."""
        if isinstance(target, Target) and hardware_params is None and host is None:
            return target
        result = Target("llvm" if target is None else target, host)
        if hardware_params is not None:
            if not isinstance(hardware_params, HardwareParams):
                raise TargetError(f"hardware_params must be a HardwareParams, not {type(hardware_params).__name__}")
            result._params = hardware_params.over(result._params)
        return result

    @property
    def is_cross(self) -> bool:
        """Whether the code is for another architecture or operating system than this one."""
        return self._triple != local_triple()

    @property
    def num_cores(self) -> int | None:
        """The number of cores that was asked for, if any."""
        return self._params.num_cores or self._options.num_cores

    @functools.cached_property
    def hardware(self) -> Hardware:
        """With all that the target leaves open filled in: from this machine, or modestly for a cross target."""
        arch, cross = arch_of(self._triple), self.is_cross
        if self._options.cpu or cross:
            cpu, _, features, caches = CPUS[self._options.cpu] if self._options.cpu else BASELINE[arch]
        else:
            (cpu, features), caches = machine.llvm_cpu(), None
        features = ",".join(filter(None, (features, self._options.attributes)))
        caches = caches or (Caches() if cross else machine.caches())
        enabled = enabled_features(features)
        unit = vector_unit(arch, enabled)
        hardware = Hardware(
            triple=self._triple,
            cpu=cpu,
            features=features,
            arch=arch,
            isa=unit.isa,
            model=cpu if cross else machine.model_name(),
            vector_bytes=unit.vector_bytes,
            vector_registers=unit.registers,
            has_fma=arch == "aarch64" or "fma" in enabled,
            num_cores=self.num_cores or (1 if cross else usable_cores()),
            cache_line_bytes=caches.line,
            l1_bytes=caches.l1,
            l2_bytes=caches.l2,
            l3_bytes=caches.l3,
        )
        return self._params.apply(hardware)

    def __str__(self) -> str:
        return str(self._options)

    def __repr__(self) -> str:
        return f"Target({str(self)!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Target) and (self._options, self._params) == (other._options, other._params)

    def __hash__(self) -> int:
        return hash((self._options, self._params))


def why_not_runnable(hardware: Hardware) -> str | None:
    """The reason that code for `hardware` cannot run on this machine, if there is one."""
    if hardware.triple != local_triple():
        return f"the code is for {hardware.triple}, and this machine is {local_triple()}"
    here = Target().hardware
    if missing := here.lacks(hardware):
        return f"the code is for {hardware.cpu}, and this {here.model} lacks {', '.join(missing)}"
    return None


def _options_of(target: object) -> Options:
    if isinstance(target, Target):
        return target._options
    if not isinstance(target, str):
        raise TargetError(f'a target is a Target or a text such as "llvm", not {type(target).__name__}')
    return parse(target)


def _triple_of(options: Options) -> str:
    claims = {}
    if options.triple:
        claims[f"-mtriple={options.triple}"] = arch_of(options.triple)
    if options.cpu:
        claims[f"-mcpu={options.cpu}"] = CPUS[options.cpu].arch
    if options.device:
        claims[f"-device={options.device}"] = "aarch64"
    if len(set(claims.values())) > 1:
        clash = " and ".join(f"{option} is for {arch}" for option, arch in claims.items())
        raise TargetError(f"the target contradicts itself: {clash}. Leave one out.")
    return options.triple or local_triple(next(iter(claims.values()), None))
