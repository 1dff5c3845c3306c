"""Run random GPU schedules between guards, and compare them with the evaluator.

As a program: `python -m support.gpu_programs FIRST_SEED END_SEED WAY [narrow]`, from `tests/`. The way is `opencl` or
`cuda` for this machine's device, or `oclgrind` or `fibres` for small definitions. Every third has open extents. With
`narrow` they are products and convolutions for the tensor cores.
"""

import os
import random
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from autosched import te
from autosched.drivers.device import Block
from autosched.measure.check.guarded import GUARD_BYTES, Guarded, GuardedArray
from autosched.runtime.gpu.program import GpuProgram
from autosched.runtime.program import Invocation
from autosched.target import Target
from autosched.target.dots import DOTS
from autosched.target.gpus import device_for
from autosched.te.definition import define
from autosched.te.dim import Symbol, value
from autosched.te.dtype import named
from autosched.te.tensor import value_of
from support import fibres, programs
from support.long_run import long_run
from support.random_definitions import random_definition

TESTS = Path(__file__).parents[1]
_SMALL = 6000  # points of a stage, with its terms


def run(hardware, module, inputs, rng, threads, sizes):
    """The outputs. A read of a guard gives NaN, and a write to one is found. Oclgrind is its own guard."""
    device, skipped = device_for(hardware), GUARD_BYTES * ("Oclgrind" in hardware.model)
    given = dict(zip((n for n, arg in enumerate(module.args) if arg.role != "output"), inputs))
    args = {n: each.resized(partial(value, sizes=sizes)) for n, each in enumerate(module.args)}
    buffers = {n: GuardedArray(arg) for n, arg in args.items() if arg.role != "constant"}
    for n in buffers.keys() & given.keys():
        buffers[n].array[...] = given[n]
    guarded = [*buffers.values(), Guarded(value(module.workspace_bytes, sizes))]
    memories = [each.memory[skipped : len(each.memory) - skipped] for each in guarded]
    blocks = [Block.of(device, each) for each in memories]
    packed = [Block.of(device, module.pack(each, given)) for each in module.packings]
    *addresses, workspace = (each.address + GUARD_BYTES - skipped for each in blocks)
    table = [*addresses, *(each.address for each in packed), workspace]
    table += [sizes[each.name] for each in module.executable.symbols]
    GpuProgram([Invocation(module.executable, table)], device).run()
    for block, memory in zip(blocks, memories):
        block.read(memory)
    assert all(each.is_intact() for each in guarded), "it wrote outside a buffer"
    return [each.array for n, each in buffers.items() if n not in given]


def run_in_both_orders(*arguments):
    os.environ["FIBRES_BACKWARDS"] = "1"
    backwards = run(*arguments)
    del os.environ["FIBRES_BACKWARDS"]
    for ours, theirs in zip(forwards := run(*arguments), backwards):
        np.testing.assert_array_equal(ours, theirs, "the order of the threads matters")
    return forwards


def narrow_definition(seed):
    """A batched product or a padded convolution, in the types of one of the tensor cores' rows."""
    rng = random.Random(seed)
    rows = [dot for dot in DOTS.values() if dot.by_warp]
    left, right = map(named, rows[seed % len(rows)].operands)
    total = "float32" if left.is_float else "int32"
    batch, length, columns, terms = (rng.choice(x) for x in ([1, 1, 3], [9, 16, 37], [8, 13, 40], [16, 27, 64, 150]))
    if seed % 3 == 0:
        length = value_of(Symbol("n", length).dim)
    taps, step = rng.choice([1, 1, 3]), rng.choice([1, -1])
    x, w = te.placeholder((batch, length, terms), left), te.placeholder((taps, *(terms, columns)[::step]), right)
    s, r = te.reduce_axis((0, taps)), te.reduce_axis((0, terms))

    def padded(n, i, c):
        return te.if_then_else(te.all(i >= 1, i <= length), x[n, i - 1, c], te.const(0, left))

    source = te.compute((batch, length + 2, terms), padded) if taps > 1 else x
    y = te.compute(
        (batch, length, columns),
        lambda n, i, j: te.sum(source[n, i + s, r].astype(total) * w[(s, *(r, j)[::step])].astype(total), axis=[s, r]),
    )
    return define([x, w, te.compute(y.shape, lambda *i: te.max(y[i], -5))], constants=[w] * rng.randint(0, 1))


def definition_of(seed, small):
    for number in range(seed * 1000, seed * 1000 + 1000):
        definition = random_definition(number, is_open=seed % 3 == 0)
        if not small or all(each.size * getattr(each.body, "size", 1) <= _SMALL for each in definition.stages):
            return definition


def check(seed, way, narrow=False):
    """Every other seed is scheduled as if for many cores, which is what makes threads share a reduction."""
    hardware = Target({"fibres": "cuda", "oclgrind": "opencl"}.get(way, way)).hardware
    small = way in ("fibres", "oclgrind")
    definition = narrow_definition(seed) if narrow else definition_of(seed, small)
    own = partial(run_in_both_orders if way == "fibres" else run, hardware)
    pretended = replace(hardware, num_cores=100 if seed % 2 else 2)
    return programs.check_on(pretended, definition, seed, 1, own, 3 if small else 6)


def in_child(way, *arguments, folder):
    """Runs Python with the way's device. Oclgrind reports on standard error, and misreads optimised code."""
    environment = fibres.environment(folder) if way == "fibres" else dict(os.environ)
    environment["PYTHONPATH"] = os.pathsep.join([str(TESTS), str(TESTS.parent)])
    launcher = ["oclgrind", "--data-races", "--max-errors", "3", "--build-options", "-cl-opt-disable"] * (
        way == "oclgrind"
    )
    command = [*launcher, sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def main(way, *flags):
    if way in ("fibres", "oclgrind") and "inside" not in flags:
        with tempfile.TemporaryDirectory() as folder:
            child = in_child(way, "-m", "support.gpu_programs", *sys.argv[1:], "inside", folder=folder)
        print(child.stdout, child.stderr, sep="")
        return bool(child.returncode or child.stderr.strip())
    if way == "fibres":
        fibres.use()
    seeds, results, failures = long_run(lambda seed: check(seed, way, "narrow" in flags))
    steps = [step for schedules in results for each in schedules for step in {type(x).__name__ for x in each.steps}]
    counts = ", ".join(f"{name} {steps.count(name)}" for name in sorted(set(steps)))
    print(f"{len(seeds):,} definitions, {failures} failures. Schedules with each step: {counts}")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[3:]))
