"""The features that generated code may use, and where a processor reports each.

LLVM is given no others, and loading asks for no others. On x86 the `cpuid` instruction reports them, and on ARM the
system's auxiliary vector.
"""

from typing import NamedTuple

_AVX_STATE, _AVX512_STATE, _APX_STATE = 0x06, 0xE6, 1 << 19
_AT_HWCAP, _AT_HWCAP2 = 16, 26
_APX = ("egpr", "push2pop2", "ppx", "ndd", "ccmp", "nf", "cf", "zu")


class Bit(NamedTuple):
    leaf: int
    """On ARM, the entry of the auxiliary vector."""
    subleaf: int
    register: int
    """0 to 3, for eax to edx."""
    position: int
    states: int
    """The register states that the system must save."""


_X86 = {
    (1, 0, 2): {"sse3": 0, "ssse3": 9, "fma": 12, "sse4.1": 19, "sse4.2": 20, "movbe": 22, "popcnt": 23, "avx": 28}
    | {"f16c": 29},
    (1, 0, 3): {"sse2": 26},
    (7, 0, 1): {"bmi": 3, "avx2": 5, "bmi2": 8, "avx512f": 16, "avx512dq": 17, "avx512ifma": 21, "avx512cd": 28}
    | {"avx512bw": 30, "avx512vl": 31},
    (7, 0, 2): {"avx512vbmi": 1, "avx512vbmi2": 6, "gfni": 8, "avx512vnni": 11, "avx512bitalg": 12}
    | {"avx512vpopcntdq": 14},
    (7, 0, 3): {"avx512fp16": 23},
    (7, 1, 0): {"avxvnni": 4, "avx512bf16": 5, "avxifma": 23},
    (7, 1, 3): {"avxvnniint8": 4, "avxvnniint16": 10} | dict.fromkeys(_APX, 21),
    (0x24, 0, 1): {"avx10.2": 1},  # in the version's number
    (0x80000001, 0, 2): {"lzcnt": 5, "sse4a": 6, "xop": 11, "fma4": 16, "tbm": 21},
}
_ARM = {(_AT_HWCAP, 0, 0): {"lse": 8, "dotprod": 20, "sve": 22}, (_AT_HWCAP2, 0, 0): {"sve2": 1, "i8mm": 13}}


def _states(name: str) -> int:
    if name in _APX:
        return _APX_STATE
    if name.startswith(("avx512", "avx10")):
        return _AVX512_STATE
    return _AVX_STATE if name.startswith(("avx", "fma", "f16c", "xop")) else 0


BITS = {
    arch: {name: Bit(*where, bit, _states(name)) for where, bits in registers.items() for name, bit in bits.items()}
    for arch, registers in (("x86_64", _X86), ("aarch64", _ARM))
}
