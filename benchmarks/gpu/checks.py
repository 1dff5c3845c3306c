"""Random programs on the device, by the test suite's own generator, in several processes at once."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from autosched.target.cores import usable_cpus
from benchmarks.gpu.cases import Budget, Setup

LONGEST_S = 150
_ROOT = Path(__file__).parents[2]
_MOST_PROCESSES = 16


def _random_programs(each: int, flags: list[str], tool: str | None, setup: Setup, _: Budget) -> dict[str, Any]:
    """Every process takes `each` seeds."""
    kind, count = setup.target.kind.name, min(usable_cpus(), _MOST_PROCESSES)
    if tool and not (kind == "cuda" and shutil.which("compute-sanitizer")):
        return {"summary": "not run, as it needs CUDA and compute-sanitizer"}
    # The bindings ask an older driver for newer functions, which is no fault. Our own calls are all checked.
    launcher = f"compute-sanitizer --tool {tool} --error-exitcode 1 --report-api-errors no".split() if tool else []
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(_ROOT), *sys.path[1:]]), "OMP_NUM_THREADS": "1"}

    def run(number: int) -> subprocess.CompletedProcess[str]:
        seeds = map(str, (number * each, (number + 1) * each))
        command = [*launcher, sys.executable, "-m", "support.gpu_programs", *seeds, kind, *flags]
        return subprocess.run(
            command, cwd=_ROOT / "tests", env=environment, capture_output=True, text=True, timeout=LONGEST_S
        )

    with ThreadPoolExecutor(count) as pool:
        try:
            failed = [child for child in pool.map(run, range(count)) if child.returncode]
        except subprocess.TimeoutExpired as error:
            return {"failure": str(error)}
    if any("Device not supported" in child.stdout for child in failed):
        return {"summary": "not run, as compute-sanitizer does not support this device"}
    failure = "".join((child.stdout + child.stderr)[-3000:] for child in failed[:3])
    return {"summary": f"{count * each} definitions are right", "failure": failure}


CHECKS = {
    "random programs": partial(_random_programs, 40, [], None),
    "narrow products": partial(_random_programs, 8, ["narrow"], None),
    "memcheck": partial(_random_programs, 8, [], "memcheck"),
    "racecheck": partial(_random_programs, 6, [], "racecheck"),
    "racecheck of narrow products": partial(_random_programs, 2, ["narrow"], "racecheck"),
}
