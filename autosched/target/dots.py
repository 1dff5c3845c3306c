"""The table of dot instructions. Each adds to every 32-bit lane the products of the narrow elements of two words.

The rule that applies them, the packing of constants, the estimate and the emitter all read these rows.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from autosched.target.features import enabled_features
from autosched.target.hardware import Hardware

WORD_BYTES = 4


class Form(NamedTuple):
    vector_bytes: int
    features: str
    intrinsic: str


@dataclass(frozen=True)
class Dot:
    name: str
    """Records hold it."""
    operands: tuple[str, str]
    terms: int
    forms: tuple[Form, ...]
    slots: float = 1
    """Its time, with the additions that follow it, in float32 multiply-adds of one vector."""
    adds: bool = True
    """Whether it takes the accumulator. If not, an addition follows."""
    pairs: "Dot | None" = None
    """It gives 16-bit sums, which this instruction adds in pairs."""
    largest: int | None = None
    """It saturates, unless the second operand lies within plus and minus this, or the first in half its range."""
    replaces: str = ""
    rows: int = 1
    """With 2 it makes a block of 2 × 2 sums from words of 64 bits, and takes twice as long for a lone row."""
    by_warp: bool = False
    """A tensor core's: 32 threads make 16 × 8 sums of 8 words together."""

    @property
    def registers(self) -> int:
        """For its result before the addition, for a vector of ones, and for the second halves of long words."""
        return (not self.adds) + (self.pairs is not None) + 3 * (self.rows - 1)

    def intrinsic(self, vector_bytes: int, features: Collection[str]) -> str | None:
        fitting = (each for each in self.forms if each.vector_bytes == vector_bytes)
        return next((each.intrinsic for each in fitting if all(x in features for x in each.features.split())), None)


def _x86(*forms: str) -> tuple[Form, ...]:
    """For 16, 32 and 64 bytes, each a feature and the end of an intrinsic's name."""
    return tuple(Form(16 << n, form.split()[0], f"llvm.x86.{form.split()[1]}") for n, form in enumerate(forms))


def _avx512(name: str, feature: str, *narrower: str) -> tuple[Form, ...]:
    """`narrower` is a feature that has the forms of 16 and 32 bytes alone."""
    short = [(size, each) for size in (16, 32) for each in (f"{feature} avx512vl", *narrower)]
    return tuple(Form(size, needs, f"llvm.x86.{name}.{8 * size}") for size, needs in [*short, (64, feature)])


def _neon(name: str, feature: str) -> tuple[Form, ...]:
    return (Form(16, feature, f"llvm.aarch64.neon.{name}.v4i32.v16i8"),)


def _mma(name: str, operands: tuple[str, str], terms: int, types: str) -> Dot:
    form = Form(16, "mma", f"mma.sync.aligned.m16n8k{8 * terms}.row.col.{types}")
    return Dot(name, operands, terms, (form,), slots=0.25, by_warp=True)


_WORDS, _MIXED = ("int16", "int16"), ("uint8", "int8")
_PMADDWD = Dot(
    "pmaddwd", _WORDS, 2, _x86("sse2 sse2.pmadd.wd", "avx2 avx2.pmadd.wd", "avx512bw avx512.pmaddw.d.512"), 1.25, False
)
_PMADDUBSW = _x86("ssse3 ssse3.pmadd.ub.sw.128", "avx2 avx2.pmadd.ub.sw", "avx512bw avx512.pmaddubs.w.512")
DOTS = {
    row.name: row
    for row in (
        _PMADDWD,
        Dot("pmaddubsw", _MIXED, 4, _PMADDUBSW, 2, adds=False, pairs=_PMADDWD, largest=64),
        Dot("vpdpwssd", _WORDS, 2, _avx512("avx512.vpdpwssd", "avx512vnni", "avxvnni"), replaces="pmaddwd"),
        Dot("vpdpbusd", _MIXED, 4, _avx512("avx512.vpdpbusd", "avx512vnni", "avxvnni"), replaces="pmaddubsw"),
        Dot("vdpbf16ps", ("bfloat16", "bfloat16"), 2, _avx512("avx512bf16.dpbf16ps", "avx512bf16")),
        Dot("sdot", ("int8", "int8"), 4, _neon("sdot", "dotprod")),
        Dot("udot", ("uint8", "uint8"), 4, _neon("udot", "dotprod")),
        Dot("usdot", _MIXED, 4, _neon("usdot", "i8mm")),
        Dot("smmla", ("int8", "int8"), 8, _neon("smmla", "i8mm"), rows=2),
        Dot("ummla", ("uint8", "uint8"), 8, _neon("ummla", "i8mm"), rows=2),
        Dot("usmmla", _MIXED, 8, _neon("usmmla", "i8mm"), rows=2),
        _mma("mma_f16", ("float16", "float16"), 2, "f32.f16.f16.f32"),
        _mma("mma_bf16", ("bfloat16", "bfloat16"), 2, "f32.bf16.bf16.f32"),
        _mma("mma_s8", ("int8", "int8"), 4, "s32.s8.s8.s32"),
        _mma("mma_u8s8", _MIXED, 4, "s32.u8.s8.s32"),
    )
}


@cache
def dots_of(hardware: Hardware) -> tuple[Dot, ...]:
    """Those that it has for its vectors, but for any that a faster one replaces."""
    rows = [row for row in DOTS.values() if row.intrinsic(hardware.vector_bytes, enabled_features(hardware.features))]
    return tuple(row for row in rows if all(other.replaces != row.name for other in rows))


def needing_only(hardware: Hardware, used: Iterable[str] = ()) -> Hardware:
    """Without the features of ARM's rows that are not `used`, so that float code still runs where they are missing."""
    needed = {form.features for name in used for form in DOTS[name].forms}
    idle = sorted({"dotprod", "i8mm"} & enabled_features(hardware.features) - needed)
    return (
        replace(hardware, features=",".join([hardware.features, *(f"-{name}" for name in idle)])) if idle else hardware
    )
