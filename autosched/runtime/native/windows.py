"""Objects for Windows are ELF, as the loader needs them. For a linker they are spelled out as assembly."""

import struct
from typing import NamedTuple

_SYMBOL, _RELOCATION = struct.Struct("<IBBHQQ"), struct.Struct("<QIIq")
_BITS, _SYMBOLS, _RELOCATIONS = 1, 2, 4  # kinds of section
_LOADED = 2
_RELATIVE = (2, 4)  # R_X86_64_PC32 and R_X86_64_PLT32
_RENAMED = {"__chkstk": "___chkstk_ms"}


class _Section(NamedTuple):
    name: int
    kind: int
    flags: int
    address: int
    start: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


def as_assembly(code: bytes) -> str:
    """Code and constants go into one section, in which the assembler knows all distances."""
    [start], [count] = struct.unpack_from("<Q", code, 40), struct.unpack_from("<H", code, 60)
    sections = [_Section(*struct.unpack_from("<IIQQQQIIQQ", code, start + 64 * n)) for n in range(count)]
    contents = [code[each.start : each.start + each.size] for each in sections]
    [table] = (n for n, each in enumerate(sections) if each.kind == _SYMBOLS)
    lines, places = [".text"], []
    for at, info, _, section, value, _ in _SYMBOL.iter_unpack(contents[table]):
        name = contents[sections[table].link][at:].partition(b"\0")[0].decode()
        places.append(f".Lsection{section} + {value}" if section else f".Lto_{name}")
        if info >> 4 and section:
            lines += [f".globl {name}", f".set {name}, {places[-1]}"]
        elif info >> 4:
            lines.append(f"{places[-1]}: jmp {_RENAMED.get(name, name)}")
    for number, each in enumerate(sections):
        if each.kind == _BITS and each.flags & _LOADED:
            lines += [f".balign {max(each.alignment, 1)}", f".Lsection{number}:"]
            own = (
                data for other, data in zip(sections, contents) if (other.kind, other.info) == (_RELOCATIONS, number)
            )
            done = 0
            for offset, kind, symbol, addend in sorted(_RELOCATION.iter_unpack(b"".join(own))):
                assert kind in _RELATIVE, f"relocation {kind}"
                lines += [_bytes(contents[number][done:offset]), f".long {places[symbol]} + {addend} - ."]
                done = offset + 4
            lines.append(_bytes(contents[number][done:]))
    return "\n".join(lines) + "\n"


def _bytes(data: bytes) -> str:
    return f".byte {','.join(map(str, data))}" if data else ""
