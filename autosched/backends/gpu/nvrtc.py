"""From CUDA text to machine code. That needs no GPU and no driver."""

from functools import lru_cache
from typing import Any, NamedTuple

from autosched.errors import MissingExtra
from autosched.target import TargetError


class Compiled(NamedTuple):
    cubin: bytes
    ptx: str
    log: str
    """The assembler's report on each kernel's registers and spills."""


def compiler() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError) as error:  # the latter if its library is missing
        raise MissingExtra('The target "cuda"', "cuda") from error
    return nvrtc


@lru_cache(maxsize=4)
def compile_cuda(text: str, generation: str) -> Compiled:
    nvrtc = compiler()
    options = [f"--gpu-architecture={generation}", "--fmad=false", "--std=c++17", "--ptxas-options=-v", "-w"]
    _, program = nvrtc.nvrtcCreateProgram(text.encode(), b"autosched.cu", 0, [], [])

    def fetch(what: str) -> bytes:
        data = bytearray(getattr(nvrtc, f"nvrtcGet{what}Size")(program)[1])
        getattr(nvrtc, f"nvrtcGet{what}")(program, data)
        return bytes(data)

    try:
        [status] = nvrtc.nvrtcCompileProgram(program, len(options), [each.encode() for each in options])
        log = fetch("ProgramLog").decode(errors="replace").rstrip("\0")
        if status == nvrtc.nvrtcResult.NVRTC_ERROR_INVALID_OPTION:
            raise TargetError(f"This release of nvidia-cuda-nvrtc cannot compile for {generation}: {log}")
        assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log
        return Compiled(fetch("CUBIN"), fetch("PTX").decode().rstrip("\0"), log)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
