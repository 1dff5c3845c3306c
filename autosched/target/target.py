"""A target as the user gives it, and the hardware that it comes to."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from autosched.spellings import also_takes
from autosched.target import machine
from autosched.target.cores import usable_cores
from autosched.target.cpus import BASELINE, CPUS, Caches
from autosched.target.features import enabled_features, vector_unit
from autosched.target.gpus import gpu_hardware, is_named, why_no_gpu
from autosched.target.hardware import Hardware, HardwareParams, TargetError
from autosched.target.text import Options, parse, text_of
from autosched.target.triple import arch_of, local_triple


@dataclass(frozen=True, slots=True)
class TargetKind:
    name: str


class Target:
    """The processor to generate code for. "llvm" is this machine, with the cores that the process may use.

    The options are `-num-cores=`, `-mcpu=`, `-mattr=`, `-mtriple=` and `-device=arm_cpu`.
    A dictionary has them as keys, beside "kind". `host` is a second target, which supplies those that are left out.

    "cuda" and "opencl" are this machine's first GPU, or with `-device=` the first that has this text in its name.
    "cuda -arch=sm_90" needs no GPU until its code runs.
    """

    @also_takes(renamed={"target": "text"})
    def __init__(self, text: str | Mapping[str, Any] | Target = "llvm", host: str | Target | None = None) -> None:
        options = _options_of(text) if host is None else _options_of(text).over(_options_of(host))
        if options.cpu == "generic":
            options = replace(options, cpu=BASELINE[arch_of(_triple_of(replace(options, cpu=None)))].name)
        self._options: Options = options
        self._params: HardwareParams = text._params if isinstance(text, Target) else HardwareParams()
        self._machine: Hardware | None = text._machine if isinstance(text, Target) and host is None else None
        self._triple: str = text._triple if isinstance(text, Target) and self._machine else _triple_of(self._options)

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
    def kind(self) -> TargetKind:
        return TargetKind(self._options.kind)

    @property
    def is_gpu(self) -> bool:
        return self._options.kind != "llvm"

    @property
    def is_cross(self) -> bool:
        """Whether the code is for a GPU, or for another architecture or operating system than this one."""
        return self._triple != local_triple()

    @property
    def num_cores(self) -> int | None:
        """The number of cores that was asked for, if any."""
        return self._params.num_cores or self._options.num_cores

    @property
    def threads_here(self) -> int:
        """To run its code with in this process. Another machine's cores may be more than this one has."""
        return self.num_cores or min(self.hardware.num_cores, usable_cores())

    @functools.cached_property
    def hardware(self) -> Hardware:
        """With all that the target leaves open filled in: from its machine, or modestly for a cross target."""
        if self.is_gpu:
            return self._machine or gpu_hardware(self._options.kind, self._options.cpu, self._options.device)
        arch, named = arch_of(self._triple), CPUS.get(self._options.cpu or "")
        if other := self._machine:
            cpu, features = (named.name, named.features) if named else (other.cpu, other.features)
            caches = Caches(other.l1_bytes, other.l2_bytes, other.l3_bytes, other.cache_line_bytes)
            model, cores = other.model, other.num_cores
        elif self.is_cross:
            cpu, _, features, typical = named or BASELINE[arch]
            caches, model, cores = typical or Caches(), cpu, 1
        else:
            cpu, features = (named.name, named.features) if named else machine.llvm_cpu()
            caches, model, cores = (named and named.caches) or machine.caches(), machine.model_name(), usable_cores()
        features = ",".join(filter(None, (features, self._options.attributes)))
        return self._params.apply(described(self._triple, cpu, features, model, self.num_cores or cores, caches))

    def on(self, other: Hardware | None) -> Target:
        """This target, with what it leaves open taken from another machine; or with None, from this one again."""
        result = Target(self)
        result._machine, result._triple = other, _triple_of(self._options)
        if other and (self.is_gpu or other.gpu) and not self.fits(other):
            advice = "A worker lends its GPU if it is started with --target."
            raise TargetError(f"The target is {str(self)!r}, and the machine is {other}. {advice}")
        if other and not self.fits(other):
            raise TargetError(f"The target {str(self)!r} is for {result._triple}, and the machine is {other.triple}.")
        if other and not self._options.triple:
            result._triple = other.triple
        return result

    def fits(self, other: Hardware) -> bool:
        """Whether it names no other architecture than that machine's."""
        options = self._options
        if self.is_gpu or other.gpu:
            return options.kind == other.arch and is_named(other, options.cpu, options.device)
        return not (options.triple or options.cpu or options.device) or arch_of(_triple_of(options)) == other.arch

    @property
    def has_machine(self) -> bool:
        """Whether `on` has given it a machine."""
        return self._machine is not None

    @property
    def is_open(self) -> bool:
        """Whether it names a kind of machine, and nothing has yet said which one is meant."""
        return not self.has_machine and ((self.is_cross and not self.is_gpu) or self._options.cpu is not None)

    def __str__(self) -> str:
        return str(self._options)

    def __repr__(self) -> str:
        return f"Target({str(self)!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Target) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    @property
    def _identity(self) -> tuple[object, ...]:
        return self._options, self._params, self._machine


def described(triple: str, cpu: str, features: str, model: str, cores: int, caches: Caches) -> Hardware:
    arch, enabled = arch_of(triple), enabled_features(features)
    unit = vector_unit(arch, enabled)
    return Hardware(
        triple=triple,
        cpu=cpu,
        features=features,
        arch=arch,
        isa=unit.isa,
        model=model,
        vector_bytes=unit.vector_bytes,
        vector_registers=unit.registers,
        has_fma=arch == "aarch64" or "fma" in enabled,
        num_cores=cores,
        cache_line_bytes=caches.line,
        l1_bytes=caches.l1,
        l2_bytes=caches.l2,
        l3_bytes=caches.l3,
    )


def why_not_runnable(hardware: Hardware) -> str | None:
    """The reason that code for `hardware` cannot run on this machine, if there is one."""
    if hardware.gpu:
        return why_no_gpu(hardware)
    if hardware.triple != local_triple():
        return f"the code is for {hardware.triple}, and this machine is {local_triple()}"
    here = Target().hardware
    if missing := here.lacks(hardware):
        return f"the code is for {hardware.cpu}, and this {here.model} lacks {', '.join(missing)}"
    return None


def _options_of(target: object) -> Options:
    if isinstance(target, Target):
        return target._options
    if isinstance(target, Mapping):
        own = parse(text_of(target))
        return own.over(_options_of(target["host"])) if target.get("host") else own
    if not isinstance(target, str):
        raise TargetError(f'a target is a Target or a text such as "llvm", not {type(target).__name__}')
    return parse(target)


def _triple_of(options: Options) -> str:
    if options.kind != "llvm":
        return options.kind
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
