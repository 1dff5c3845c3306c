"""LLVM's feature strings, such as "+avx2,-avx512f", and the vector unit that they describe."""

from typing import NamedTuple

# Only vector extensions are listed: no other feature changes the width or the number of registers.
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
}


class VectorUnit(NamedTuple):
    isa: str
    vector_bytes: int
    registers: int


def _implied(feature: str) -> set[str]:
    """`feature` and all that it builds on."""
    if feature in _NEEDS:
        needs = _NEEDS[feature]
    elif feature.startswith(("avx512", "avx10")):
        needs = ("avx512f",)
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


def vector_unit(arch: str, enabled: frozenset[str]) -> VectorUnit:
    if arch == "aarch64":
        return VectorUnit("neon", 16, 32)
    if "avx512f" in enabled:
        return VectorUnit("avx512", 64, 32)
    if "avx2" in enabled:
        return VectorUnit("avx2", 32, 16)
    return VectorUnit("avx", 32, 16) if "avx" in enabled else VectorUnit("sse", 16, 16)
