"""Where x86's `cpuid` instruction reports the features that generated code may use. For machines without LLVM."""

from typing import NamedTuple

_AVX_STATE, _AVX512_STATE = 0x06, 0xE6


class Bit(NamedTuple):
    leaf: int
    subleaf: int
    register: int
    """0 to 3, for eax to edx."""
    position: int
    states: int
    """The register states that the system must save."""


_REGISTERS = {
    (1, 0, 2): {"sse3": 0, "ssse3": 9, "fma": 12, "sse4.1": 19, "sse4.2": 20, "movbe": 22, "popcnt": 23, "avx": 28}
    | {"f16c": 29},
    (1, 0, 3): {"sse2": 26},
    (7, 0, 1): {"bmi": 3, "avx2": 5, "bmi2": 8, "avx512f": 16, "avx512dq": 17, "avx512ifma": 21, "avx512cd": 28}
    | {"avx512bw": 30, "avx512vl": 31},
    (7, 0, 2): {"avx512vbmi": 1, "avx512vbmi2": 6, "gfni": 8, "avx512vnni": 11, "avx512bitalg": 12}
    | {"avx512vpopcntdq": 14},
    (7, 0, 3): {"avx512fp16": 23},
    (7, 1, 0): {"avxvnni": 4, "avx512bf16": 5},
    (0x80000001, 0, 2): {"lzcnt": 5, "sse4a": 6},
}


def _states(name: str) -> int:
    if name.startswith("avx512"):
        return _AVX512_STATE
    return _AVX_STATE if name.startswith(("avx", "fma", "f16c")) else 0


BITS = {
    name: Bit(*where, position, _states(name)) for where, bits in _REGISTERS.items() for name, position in bits.items()
}
