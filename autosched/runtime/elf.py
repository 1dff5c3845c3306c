"""Reading the sections and symbols of a 64-bit ELF object."""

import struct
from typing import NamedTuple

PROGRAM_BITS, SYMBOL_TABLE, RELOCATIONS = 1, 2, 4  # kinds of section
LOADED = 2  # a section's flag
_SECTION, _SYMBOL = struct.Struct("<4xIQ8xQQIIQ8x"), struct.Struct("<IBxHQ8x")


class Section(NamedTuple):
    kind: int
    flags: int
    link: int
    info: int
    alignment: int
    data: bytes


def sections(code: bytes) -> list[Section]:
    first, count = struct.unpack_from("<40xQ12xH", code)
    headers = _SECTION.iter_unpack(code[first : first + count * _SECTION.size])
    return [
        Section(kind, flags, link, info, alignment, code[start : start + size])
        for kind, flags, start, size, link, info, alignment in headers
    ]


def symbols(parts: list[Section]) -> list[tuple[str, bool, int, int]]:
    """Each one's name, whether it is global, its section's number (0 if it is undefined) and its offset there."""
    [table] = (each for each in parts if each.kind == SYMBOL_TABLE)
    return [
        (parts[table.link].data[at:].partition(b"\0")[0].decode(), info >> 4 > 0, section, offset)
        for at, info, section, offset in _SYMBOL.iter_unpack(table.data)
    ]
