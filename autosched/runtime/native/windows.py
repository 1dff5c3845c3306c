"""Objects for Windows are ELF, as the loader needs them. For a linker they are spelled out as assembly."""

import struct

from autosched.runtime import elf

_RELOCATION = struct.Struct("<QIIq")
_RELATIVE = (2, 4)  # R_X86_64_PC32 and R_X86_64_PLT32
_RENAMED = {"__chkstk": "___chkstk_ms"}


def as_assembly(code: bytes) -> str:
    """Code and constants go into one section, in which the assembler knows all distances."""
    sections, lines, places = elf.sections(code), [".text"], []
    for name, is_global, section, value in elf.symbols(sections):
        places.append(f".Lsection{section} + {value}" if section else f".Lto_{name}")
        if is_global and section:
            lines += [f".globl {name}", f".set {name}, {places[-1]}"]
        elif is_global:
            lines.append(f"{places[-1]}: jmp {_RENAMED.get(name, name)}")
    for number, each in enumerate(sections):
        if each.kind == elf.PROGRAM_BITS and each.flags & elf.LOADED:
            lines += [f".balign {max(each.alignment, 1)}", f".Lsection{number}:"]
            own = (other.data for other in sections if (other.kind, other.info) == (elf.RELOCATIONS, number))
            done = 0
            for offset, kind, symbol, addend in sorted(_RELOCATION.iter_unpack(b"".join(own))):
                assert kind in _RELATIVE, f"relocation {kind}"
                lines += [_bytes(each.data[done:offset]), f".long {places[symbol]} + {addend} - ."]
                done = offset + 4
            lines.append(_bytes(each.data[done:]))
    return "\n".join(lines) + "\n"


def _bytes(data: bytes) -> str:
    return f".byte {','.join(map(str, data))}" if data else ""
