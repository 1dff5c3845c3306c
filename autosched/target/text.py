"""The text of a target, such as "llvm -mcpu=x86-64-v3 -num-cores=4"."""

from __future__ import annotations

import re
from dataclasses import astuple, dataclass

from autosched.target.cpus import named_cpu
from autosched.target.hardware import MAX_CORES, TargetError
from autosched.target.triple import normalise_triple

_OPTIONS = ("num-cores", "mcpu", "mattr", "mtriple", "device")
_FEATURE = re.compile(r"[+-][a-z0-9][a-z0-9._-]*")


@dataclass(frozen=True, slots=True)
class Options:
    """What a text says, checked and normalised. `None` is what it leaves open."""

    triple: str | None = None
    cpu: str | None = None
    attributes: str | None = None
    device: str | None = None
    num_cores: int | None = None

    def over(self, other: Options) -> Options:
        """These options, and those of `other` that these leave open."""
        return Options(*(own or fallback for own, fallback in zip(astuple(self), astuple(other), strict=True)))

    def __str__(self) -> str:
        values = (self.num_cores, self.cpu, self.attributes, self.triple, self.device)
        return " ".join(["llvm", *(f"-{name}={value}" for name, value in zip(_OPTIONS, values, strict=True) if value)])


def parse(text: str) -> Options:
    given = _split(text)
    cpu, triple = given.get("mcpu", "native"), given.get("mtriple")
    return Options(
        triple=None if triple is None else normalise_triple(triple),
        cpu=None if cpu == "native" else named_cpu(cpu).name,
        attributes=_attributes(given.get("mattr")),
        device=_device(given.get("device")),
        num_cores=_cores(given.get("num-cores")),
    )


def _split(text: str) -> dict[str, str]:
    kind, *words = text.split() or [""]
    if kind != "llvm":
        raise TargetError(
            f"the target {kind!r} is not supported: autosched generates code for x86-64 and 64-bit ARM processors, "
            'not for GPUs. Use "llvm" for this machine, or add -mcpu= and -mtriple= for another.'
        )
    given: dict[str, str] = {}
    rest = iter(words)
    for word in rest:
        name, equals, value = word.lstrip("-").partition("=")
        name = name.replace("_", "-")
        # TVM prints "-keys=" in every target. They chose its operator templates, so they mean nothing here.
        if not word.startswith("-") or name not in (*_OPTIONS, "keys"):
            known = ", ".join(f"-{option}=" for option in _OPTIONS)
            raise TargetError(f"unknown option {word!r} in the target {text!r}. The options are {known}.")
        value = (value if equals else next(rest, "")).strip("'\"")
        if not value:
            raise TargetError(f"-{name} has no value in the target {text!r}: write -{name}=VALUE")
        if given.setdefault(name, value) != value:
            raise TargetError(f"-{name} is given twice in the target {text!r}: keep one")
    return given


def _attributes(value: str | None) -> str | None:
    if value is not None and not all(_FEATURE.fullmatch(item) for item in value.split(",")):
        raise TargetError(f"-mattr={value!r} must be a list of features with signs, such as -mattr=+avx2,-avx512f")
    return value


def _device(value: str | None) -> str | None:
    if value not in (None, "cpu", "arm_cpu"):
        raise TargetError(f"-device={value!r} is not supported: use -device=arm_cpu, or leave it out")
    return None if value == "cpu" else value


def _cores(value: str | None) -> int | None:
    if value is None:
        return None
    if not re.fullmatch(r"[0-9]{1,9}", value) or not 1 <= int(value) <= MAX_CORES:
        raise TargetError(f"-num-cores must be a whole number from 1 to {MAX_CORES}, not {value!r}")
    return int(value)
