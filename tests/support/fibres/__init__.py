"""CUDA without a GPU. The real bindings call a stand-in for the driver, and g++ stands in for NVRTC.

A process loads one driver for good, so tests run in a child that `environment` describes, and that calls `use`.
"""

import hashlib
import os
import re
import subprocess
from pathlib import Path

from autosched.backends.build import compile_schedule
from autosched.backends.gpu import nvrtc
from autosched.compiler import compile

_HERE = Path(__file__).parent
_COMPILER = ["g++", "-std=c++17", "-shared", "-fPIC", "-w"]
_CHECKS = [
    "-fsanitize=alignment,bounds,signed-integer-overflow,integer-divide-by-zero",
    "-fsanitize-undefined-trap-on-error",
]


def environment(folder):
    driver = Path(folder, "libcuda.so.1")
    subprocess.run([*_COMPILER, "-O1", "-Wl,-soname,libcuda.so.1", _HERE / "driver.cpp", "-o", driver], check=True)
    return os.environ | {"LD_LIBRARY_PATH": str(folder), "FIBRES": str(folder)}


def _compile(text, generation):
    folder = Path(os.environ["FIBRES"])
    library = folder / f"{hashlib.sha256(text.encode()).hexdigest()[:20]}.{os.getpid()}.so"
    entries = "".join(f"ENTRY({name})\n" for name in re.findall(r"autosched_kernel_\d+", text))
    if not library.exists():
        options = [
            "-ffp-contract=off",
            "-fno-gnu-unique",
            "-include",
            _HERE / "device.h",
            "-x",
            "c++",
            "-",
            "-x",
            "none",
        ]
        command = [*_COMPILER, *_CHECKS, *options, folder / "libcuda.so.1", "-o", library]
        subprocess.run(command, input=text + entries, text=True, check=True)
    return nvrtc.Compiled(bytes(library) + b"\0", "", "")


def use():
    nvrtc.compile_cuda = _compile
    compile.usable_cpus = lambda: 1  # Children would call the real NVRTC.


def build(schedule, hardware):
    """A `build_func`."""
    use()
    return compile_schedule(schedule, hardware)
