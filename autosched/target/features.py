"""LLVM's feature strings, such as "+avx2,-avx512f", and the vector unit that they describe."""

import re
from typing import NamedTuple

from autosched.target.cpuid import BITS

_SETTINGS = ("prefer-", "fast-", "slow-", "false-deps-", "tuning-", "reserve-", "strict-align")
"""What LLVM calls features, but which only choose among the instructions that a processor has."""
_NEEDS = {
    "sse3": ("sse2",),
    "ssse3": ("sse3",),
    "sse4.1": ("ssse3",),
    "sse4.2": ("sse4.1",),
    "avx": ("sse4.2",),
    "fma": ("avx",),
    "f16c": ("avx",),
    "avx2": ("avx",),
    "vaes": ("avx2",),
    "avx512f": ("avx2", "fma", "f16c"),
    **dict.fromkeys(("avx512vbmi", "avx512vbmi2", "avx512bitalg", "avx512bf16", "avx512fp16"), ("avx512bw",)),
    "avx10.1": tuple(name for name in BITS["x86_64"] if name.startswith("avx512")),
    "avx10.2": ("avx10.1",),
    "sse4a": ("sse3",),
    "fma4": ("avx", "sse4a"),
    "xop": ("fma4",),
    "sve2": ("sve",),
}


class VectorUnit(NamedTuple):
    isa: str
    vector_bytes: int
    registers: int


def _implied(feature: str) -> set[str]:
    """`feature` and all that it builds on."""
    if feature in _NEEDS:
        needs = _NEEDS[feature]
    elif feature.startswith("avx512"):
        needs = ("avx512f",)
    elif re.fullmatch(r"v(8\.\d|9(\.\d)?)a", feature):  # SVE is optional in every version of ARM's architecture
        needs = ("lse",)
    else:
        needs = ("avx2",) if feature.startswith("avx") else ()
    return {feature}.union(*map(_implied, needs))


def enabled_features(features: str) -> frozenset[str]:
    """Read the string from left to right as LLVM does: "+" brings what it builds on, "-" takes what builds on it."""
    enabled: set[str] = set()
    for item in filter(None, features.split(",")):
        name = item[1:]
        if item[0] == "+":
            enabled |= _implied(name)
        elif name in enabled:
            enabled = {other for other in enabled if name not in _implied(other)}
    return frozenset(enabled)


def usable_features(arch: str, features: str) -> frozenset[str]:
    """Those that generated code may use. A processor has many others, such as its system's, that no kernel needs."""
    return enabled_features(features).intersection(BITS[arch])


def for_llvm(arch: str, features: str) -> str:
    """The string that lets LLVM use the usable features and no others."""
    kept = [item for item in features.split(",") if item.startswith("-") or item[1:].startswith(_SETTINGS)]
    return ",".join([*kept, *(f"+{name}" for name in sorted(usable_features(arch, features)))])


def vector_unit(arch: str, enabled: frozenset[str]) -> VectorUnit:
    if arch == "aarch64":
        return VectorUnit("neon", 16, 32)
    if "avx512f" in enabled:
        return VectorUnit("avx512", 64, 32)
    if "avx2" in enabled:
        return VectorUnit("avx2", 32, 16)
    return VectorUnit("avx", 32, 16) if "avx" in enabled else VectorUnit("sse", 16, 16)
