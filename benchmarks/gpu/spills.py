"""Compile every default schedule of the operators and of some networks for NVIDIA's GPUs, and count what spills.

    python -m benchmarks.gpu.spills mobilenet resnet18 minilm.onnx

It needs no GPU.
"""

from __future__ import annotations

import argparse
import re

import autosched
from autosched.backends.backend import GPU
from autosched.backends.gpu.nvrtc import compile_cuda
from benchmarks.operators.suite import CASES


def spilled_bytes(task: autosched.SearchTask) -> int:
    hardware = task.target.hardware
    program = GPU.lower(task.default_search.schedule().state(), hardware, None)
    GPU.code(program, hardware, {})  # which refuses a block that is too large
    log = compile_cuda(GPU.sources(program, hardware)["cuda"](), hardware.cpu).log
    spills = re.findall(r"(\d+) bytes spill stores", log)
    assert len(spills) >= len(program.kernels), log
    return sum(map(int, spills))


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu.spills", None, __doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("models", nargs="*", help="ONNX files, or built-in networks")
    parser.add_argument("--arch", nargs="+", default=["sm_80", "sm_90"])
    options, failures = parser.parse_args(), 0
    for target in (f"cuda -arch={each}" for each in options.arch):
        tasks = [autosched.SearchTask(case.define, target=target, desc=case.name) for case in CASES.values()]
        for name in options.models:
            model = getattr(autosched.networks, name)() if name in autosched.networks.__all__ else name
            tasks += autosched.extract_tasks(model, target=target)[0]
        spilling = {task.desc: nbytes for task in tasks if (nbytes := spilled_bytes(task))}
        print(f"{target}: {len(spilling)} of {len(tasks)} tasks spill.", *spilling.items(), sep="\n  ", flush=True)
        failures += len(spilling)
    return bool(failures)


if __name__ == "__main__":
    raise SystemExit(main())
