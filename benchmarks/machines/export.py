"""An exported network, from C and through its wrapper, beside the same network in autosched."""

from __future__ import annotations

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import autosched
from autosched.runtime.native.linker import Linker
from autosched.runtime.network.executor import made_up_inputs

# Times as the example does, and takes the same arguments.
_WRAPPED = """
import sys, time, statistics, importlib.util, numpy as np, network
assert sys.argv[1] == "anywhere" or importlib.util.find_spec("autosched") is None
net, times = network.Network(int(sys.argv[2])), []
feed = {each.name: np.fromfile(file, each.dtype).reshape(each.shape) for each, file in zip(net.inputs, sys.argv[3:])}
while sum(times) < 0.5:
    began = time.perf_counter()
    outputs = net.run(feed)
    times.append(time.perf_counter() - began)
for output, file in zip(outputs, sys.argv[3 + len(feed):]):
    output.tofile(file)
print(1e3 * statistics.median(times))
"""


def ratios(net: autosched.Network, threads: int, rounds: int, python: str | None) -> dict[str, float]:
    """The median over the rounds of each one's latency as a multiple of `Network.run`'s. Outputs must be identical."""
    feed = made_up_inputs(net)
    with tempfile.TemporaryDirectory() as name:
        net.export(folder := Path(name))
        Linker(autosched.Target().hardware.triple, folder).cc("example.c", "libnetwork.a", "-lpthread", "-o", "example")
        files = [str(folder / f"tensor{n}") for n in range(len(net.inputs) + len(net.outputs))]
        for array, file in zip(feed.values(), files):
            array.tofile(file)

        def timer(*command: str) -> Callable[[], float]:
            def seconds() -> float:
                text = subprocess.check_output([*command, str(threads), *files], cwd=folder, env={}, text=True)
                for right, file in zip(net.run(feed), files[len(feed) :], strict=True):
                    np.testing.assert_array_equal(np.fromfile(file, right.dtype), right.ravel())
                return float(text.split()[0]) / 1e3

            return seconds

        timers = {
            "C": timer(str(folder / "example"), "network.weights"),
            "the wrapper": timer(python or sys.executable, "-c", _WRAPPED, "alone" if python else "anywhere"),
        }
        found: dict[str, list[float]] = {name: [] for name in timers}
        before = net.benchmark(feed).median
        for _ in range(rounds):
            for name, seconds in timers.items():
                time.sleep(0.01)
                own, after = seconds(), net.benchmark(feed).median
                found[name].append(own / statistics.geometric_mean([before, after]))
                before = after
    return {name: statistics.median(each) for name, each in found.items()}
