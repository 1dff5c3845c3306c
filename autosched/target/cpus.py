"""The processors that `-mcpu` can name, under LLVM's names."""

import difflib
import re
from typing import NamedTuple

from autosched.target.hardware import TargetError

KIB = 1024


class Caches(NamedTuple):
    """In bytes. The defaults are modest, for a processor of which nothing is known."""

    l1: int = 32 * KIB
    l2: int = 256 * KIB
    l3: int = 4096 * KIB
    line: int = 64

    @staticmethod
    def of(reported: dict[str, int], typical: "Caches | None" = None) -> "Caches":
        known = {name: size for name, size in reported.items() if size > 0}
        if "l2" in known:
            known.setdefault("l3", known["l2"])
        return (typical or Caches())._replace(**known)


class Cpu(NamedTuple):
    name: str
    arch: str
    features: str
    caches: Caches | None
    """Of a typical part; `None` for a name that stands for a whole class of processors."""


# Code uses these features and no others, whatever the name implies to LLVM: many phones switch their SVE off.
_V1 = "+sse2"
_V2 = _V1 + ",+sse4.2,+popcnt"
_AVX = _V2 + ",+avx"
_V3 = _AVX + ",+avx2,+fma,+f16c,+bmi,+bmi2,+lzcnt,+movbe"
_V4 = _V3 + ",+avx512f,+avx512bw,+avx512cd,+avx512dq,+avx512vl"
_VNNI = _V4 + ",+avx512vnni"
_ICELAKE = _VNNI + ",+avx512vbmi,+avx512vbmi2,+avx512ifma,+avx512bitalg,+avx512vpopcntdq,+gfni"
_SAPPHIRE = _ICELAKE + ",+avx512bf16,+avx512fp16,+avxvnni"
_ALDER = _V3 + ",+avxvnni,+gfni"
_ZEN = _V3 + ",+sse4a"
_ZEN4 = _ICELAKE + ",+sse4a,+avx512bf16"
_NEON = "+neon"
_DOT = _NEON + ",+dotprod"
_I8MM = _DOT + ",+i8mm"

# Names, features, and KiB of L1, of L2 and of the last level, with the line's bytes where they are not 64.
_TABLE: dict[str, list[tuple[str, str, tuple[int, ...]]]] = {
    "x86_64": [
        ("x86-64", _V1, ()),
        ("x86-64-v2", _V2, ()),
        ("x86-64-v3 core-avx2", _V3, ()),
        ("x86-64-v4", _V4, ()),
        ("nehalem westmere", _V2, (32, 256, 8192)),
        ("sandybridge", _AVX, (32, 256, 8192)),
        ("ivybridge", _AVX + ",+f16c", (32, 256, 8192)),
        ("haswell broadwell skylake", _V3, (32, 256, 8192)),
        ("skylake-avx512", _V4, (32, 1024, 32768)),
        ("cascadelake", _VNNI, (32, 1024, 32768)),
        ("cooperlake", _VNNI + ",+avx512bf16", (32, 1024, 32768)),
        ("icelake-client rocketlake", _ICELAKE, (48, 512, 8192)),
        ("tigerlake", _ICELAKE, (48, 1280, 12288)),
        ("icelake-server", _ICELAKE, (48, 1280, 49152)),
        ("sapphirerapids emeraldrapids graniterapids", _SAPPHIRE, (48, 2048, 98304)),
        ("alderlake", _ALDER, (48, 1280, 24576)),
        ("raptorlake meteorlake", _ALDER, (48, 2048, 24576)),
        ("znver1", _ZEN, (32, 512, 8192)),
        ("znver2", _ZEN, (32, 512, 16384)),
        ("znver3", _ZEN, (32, 512, 32768)),
        ("znver4", _ZEN4, (32, 1024, 32768)),
        ("znver5", _ZEN4 + ",+avxvnni", (48, 1024, 32768)),
    ],
    "aarch64": [
        ("generic", _NEON, ()),
        ("cortex-a53", _NEON, (32, 128, 512)),
        ("thunderxt88", _NEON, (32, 256, 16384, 128)),
        ("cortex-a55", _DOT, (32, 128, 512)),
        ("cortex-a510", _I8MM, (32, 128, 512)),
        ("cortex-a57 cortex-a72 cortex-a73", _NEON, (32, 256, 1024)),
        ("cortex-a75 cortex-a76 cortex-a77", _DOT, (64, 256, 2048)),
        ("cortex-a78", _DOT, (64, 512, 4096)),
        ("cortex-a710 cortex-a715 cortex-a720", _I8MM, (64, 512, 4096)),
        ("cortex-x1", _DOT, (64, 1024, 8192)),
        ("cortex-x2 cortex-x3 cortex-x4", _I8MM, (64, 1024, 8192)),
        ("neoverse-n1", _DOT, (64, 1024, 32768)),
        ("neoverse-n2 neoverse-v1", _I8MM, (64, 1024, 32768)),
        ("neoverse-v2 ampere1", _I8MM, (64, 2048, 32768)),
        ("apple-m1", _DOT, (128, 3072, 12288, 128)),
        ("apple-m2 apple-m3 apple-m4", _I8MM, (128, 4096, 16384, 128)),
    ],
}


def _caches(sizes: tuple[int, ...]) -> Caches | None:
    return Caches(*(size * KIB for size in sizes[:3]), *sizes[3:]) if sizes else None


CPUS = {
    name: Cpu(name, arch, features, _caches(sizes))
    for arch, rows in _TABLE.items()
    for names, features, sizes in rows
    for name in names.split()
}
ARM_PARTS = {
    ("0x41", f"0x{part:x}"): name
    for part, name in (
        {0xD03: "cortex-a53", 0xD05: "cortex-a55", 0xD07: "cortex-a57", 0xD08: "cortex-a72", 0xD09: "cortex-a73"}
        | {0xD0A: "cortex-a75", 0xD0B: "cortex-a76", 0xD0C: "neoverse-n1", 0xD0D: "cortex-a77", 0xD41: "cortex-a78"}
        | {0xD44: "cortex-x1"}
    ).items()
}
"""By the implementer and the part in /proc/cpuinfo."""
BASELINE = {"x86_64": CPUS["x86-64"], "aarch64": CPUS["generic"]}


def tuning_for(cpu: str) -> str:
    """LLVM's "tune-cpu", under which "x86-64" would mean the earliest processors. A name may come from a file."""
    return cpu if cpu != "x86-64" and re.fullmatch(r"[a-z0-9_.-]+", cpu) else "generic"


def named_cpu(name: str) -> Cpu:
    if name in CPUS:
        return CPUS[name]
    guess = "".join(f" Did you mean {close}?" for close in difflib.get_close_matches(name, CPUS, n=1))
    raise TargetError(
        f"unknown -mcpu={name!r}.{guess} Name a similar processor and add features with -mattr, "
        f"or leave -mcpu out for this machine. Known: {', '.join(CPUS)}."
    )
