"""The text of a target, such as "llvm -mcpu=x86-64-v3 -num-cores=4" or "cuda -arch=sm_90"."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping
from dataclasses import astuple, dataclass
from typing import Any

from autosched.target.cpus import named_cpu
from autosched.target.gpus import checked_generation
from autosched.target.hardware import MAX_CORES, TargetError
from autosched.target.triple import normalise_triple

_OPTIONS = {
    "llvm": ("num-cores", "mcpu", "mattr", "mtriple", "device"),
    "cuda": ("arch", "device"),
    "opencl": ("device",),
}
_IGNORED = (
    ("keys", "model", "tag", "libs", "link-params", "system-lib", "opt-level", "mfloat-abi"),
    ("keys", "model", "tag", "libs", "max-num-threads", "max-threads-per-block", "max-shared-memory-per-block",
     "thread-warp-size", "registers-per-block", "l2-cache-size-bytes", "max-function-args", "texture-spatial-limit"),
)  # fmt: skip
"""TVM prints these in a CPU's and in a GPU's target. They chose its templates and libraries, or say what the driver
tells us."""
_SWITCHES = ("link-params", "system-lib")
_FEATURE = re.compile(r"[+-][a-z0-9][a-z0-9._-]*")


@dataclass(frozen=True, slots=True)
class Options:
    """What a text says, checked and normalised. `None` is what it leaves open."""

    triple: str | None = None
    cpu: str | None = None
    attributes: str | None = None
    device: str | None = None
    num_cores: int | None = None
    kind: str = "llvm"
    """For a GPU, `cpu` is its generation and `device` a part of its name."""

    def over(self, other: Options) -> Options:
        """These options, and those of `other` that these leave open. A GPU's code has no part for its host."""
        if self.kind != "llvm" or other.kind != "llvm":
            return self
        return Options(*(own or fallback for own, fallback in zip(astuple(self), astuple(other), strict=True)))

    def __str__(self) -> str:
        values = (self.num_cores, self.cpu, self.attributes, self.triple, self.device)
        given = dict(zip(_OPTIONS["llvm"], values, strict=True), arch=self.cpu)
        words = (f"-{name}={shlex.quote(str(given[name]))}" for name in _OPTIONS[self.kind] if given[name])
        return " ".join([self.kind, *words])


def parse(text: str) -> Options:
    kind, given = _split(text)
    if kind != "llvm":
        generation = checked_generation(given["arch"]) if "arch" in given else None
        return Options(cpu=generation, device=given.get("device"), kind=kind)
    cpu, triple = given.get("mcpu", "native"), given.get("mtriple")
    return Options(
        triple=None if triple is None else normalise_triple(triple),
        cpu=None if cpu == "native" else named_cpu(cpu).name,
        attributes=_attributes(given.get("mattr")),
        device=_device(given.get("device")),
        num_cores=_cores(given.get("num-cores")),
    )


def text_of(fields: Mapping[str, Any]) -> str:
    """Of a target that is given as a dictionary, without its host."""
    if not isinstance(fields.get("kind"), str):
        raise TargetError('a target\'s dictionary needs a "kind", such as "llvm"')
    values = {name: ",".join(map(str, x)) if isinstance(x, list | tuple) else x for name, x in fields.items()}
    words = [f"-{name}={x}" for name, x in values.items() if name not in ("kind", "host") and x not in (None, "")]
    return shlex.join([fields["kind"], *words])


def _split(text: str) -> tuple[str, dict[str, str]]:
    try:
        kind, *words = shlex.split(text) or [""]
    except ValueError:
        raise TargetError(f"a quotation mark is not closed in the target {text!r}") from None
    if kind not in _OPTIONS:
        raise TargetError(
            f'the target {kind!r} is not supported. Use "llvm" for this machine, with -mcpu= and -mtriple= for '
            'another x86-64 or 64-bit ARM processor; or "cuda" or "opencl" for a GPU.'
        )
    given: dict[str, str] = {}
    rest = iter(words)
    for word in rest:
        name, equals, value = word.lstrip("-").partition("=")
        name = name.replace("_", "-")
        if not word.startswith("-") or name not in (*_OPTIONS[kind], *_IGNORED[kind != "llvm"]):
            known = ", ".join(f"-{option}=" for option in _OPTIONS[kind])
            advice = " Put a name with spaces in quotes." * (kind != "llvm" and "device" in given)
            raise TargetError(f"unknown option {word!r} in the target {text!r}. The options are {known}.{advice}")
        value = value if equals else "1" if name in _SWITCHES else next(rest, "")
        if not value:
            raise TargetError(f"-{name} has no value in the target {text!r}: write -{name}=VALUE")
        if given.setdefault(name, value) != value:
            raise TargetError(f"-{name} is given twice in the target {text!r}: keep one")
    return kind, given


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
