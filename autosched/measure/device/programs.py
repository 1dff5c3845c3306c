"""The static programs that are sent to a device."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from autosched.measure.device.address import DeviceError
from autosched.runtime.module import Code
from autosched.runtime.native.linker import Linker, LinkError

_HERE = Path(__file__).parent
_EXIT = {"x86_64": "movl $60, %eax\nxorl %edi, %edi\nsyscall", "aarch64": "mov x8, #93\nmov x0, #0\nsvc #0"}
ARCHES = tuple(_EXIT)
workspace: str | None = None
"""The folder to link in. A runner's child sets it once, to one that its parent removes."""


@cache
def probe(arch: str) -> bytes:
    """A program that only exits, to test a folder. It needs no C library, which takes long to build."""
    with _linker(arch) as linker:
        (linker.folder / "probe.s").write_text(f".globl _start\n_start:\n{_EXIT[arch]}\n", encoding="ascii")
        linker.cc("-c", "probe.s", "-o", "probe.o")
        linker.zig("ld.lld", "-s", "probe.o", "-o", "program")
        return (linker.folder / "program").read_bytes()


@cache
def agent(arch: str) -> bytes:
    with _linker(arch) as linker:
        return _static(linker, _HERE / "agent.c")


def bench(arch: str, codes: Sequence[Code]) -> bytes:
    """Its table has the phases of all the codes, in their order."""
    with _linker(arch) as linker:
        linker.add_dispatcher(codes[0].dispatcher)
        symbols = [symbol for code in codes for symbol in linker.add(code)]
        table = [".data", ".balign 8", ".globl phases", "phases:", *(f".quad {each}" for each in (*symbols, 0)), ""]
        (linker.folder / "phases.s").write_text("\n".join(table), encoding="ascii")
        (linker.folder / "bench.o").write_bytes(_bench_object(arch, codes[0].dispatcher))
        return _static(linker, "bench.o", "phases.s", linker.listed_objects())


@cache
def _bench_object(arch: str, dispatcher: bytes) -> bytes:
    with _linker(arch) as linker:
        linker.add_dispatcher(dispatcher)  # `bench.c` is compiled with its symbols
        linker.cc("-c", "-fno-strict-aliasing", _HERE / "bench.c", "-o", "bench.o")
        return (linker.folder / "bench.o").read_bytes()


@contextmanager
def _linker(arch: str) -> Iterator[Linker]:
    """A failure here is this machine's, and no candidate's."""
    try:
        with tempfile.TemporaryDirectory(dir=workspace) as folder:
            yield Linker(f"{arch}-unknown-linux-musl", Path(folder))
    except (LinkError, OSError) as error:
        raise DeviceError(f"Cannot link a program for the device. {error}") from error


def _static(linker: Linker, *arguments: str | Path) -> bytes:
    linker.cc("-static", "-s", "-Wl,-z,stack-size=1048576", *arguments, "-o", "program")
    return (linker.folder / "program").read_bytes()
