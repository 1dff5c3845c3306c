"""Random sums of products of narrow values, over the whole range of their types, under one dot instruction.

As a program it makes a long run of every row: `python -m support.narrow_programs FIRST_SEED END_SEED`, from `tests/`.
ARM's run under qemu. x86's run natively where the processor has them, and else as their plain twins.
"""

import random
import sys
from contextlib import closing
from functools import partial

import numpy as np

from autosched import te
from autosched.backends.build import compile_schedule
from autosched.measure.device.address import Device
from autosched.measure.device.agent import Agent
from autosched.schedule.schedule import Schedule, apply_steps
from autosched.schedule.state import State
from autosched.schedule.tensorize import Tensorize, operands_for, summed_axes
from autosched.target.dots import DOTS, dots_of
from autosched.task import Task
from autosched.te.definition import define
from autosched.te.dim import Symbol
from autosched.te.evaluate import evaluate
from autosched.te.tensor import value_of
from support import emulated, programs
from support.devices import QEMU
from support.long_run import long_run
from support.targets import pinned

_ARM = "-mtriple=aarch64-linux-gnu -mcpu="
CPUS = {
    "pmaddwd": ["-mcpu=x86-64", "-mcpu=x86-64-v3", "-mcpu=x86-64-v4"],
    "pmaddubsw": ["-mcpu=x86-64-v2", "-mcpu=x86-64-v3", "-mcpu=x86-64-v4"],
    "vpdpwssd": ["-mcpu=alderlake", "-mcpu=cascadelake"],
    "vpdpbusd": ["-mcpu=alderlake", "-mcpu=cascadelake"],
    "vdpbf16ps": ["-mcpu=cooperlake"],
    "sdot": [f"{_ARM}neoverse-n1"],
    "udot": [f"{_ARM}neoverse-n1"],
    **{name: [f"{_ARM}neoverse-v1"] for name in ("usdot", "smmla", "ummla", "usmmla")},
}
ON_ARM = [name for name, cpus in CPUS.items() if _ARM in cpus[0]]
_EXTENTS = (1, 2, 3, 4, 5, 7, 8, 12, 16, 17, 24, 33, 48, 64, 67)


def random_product(rng, dot):
    """A matrix product or a convolution, in any layout, with what quantised layers have around it."""
    is_float = dot.operands[0] == "bfloat16"
    types = ["bfloat16"] if is_float else ["int8", "uint8"] + ["int16"] * (dot.operands[0] == "int16")
    total = "float32" if is_float else rng.choice(["int32"] * 5 + ["uint32"])
    rows, columns, terms = (
        value_of(Symbol(name, n).dim) if rng.random() < 0.15 else n
        for name, n in zip("mnk", rng.choices(_EXTENTS, k=3))
    )
    taps, stride, before = rng.choice([(1, 1, 0), (1, 1, 0), (1, 2, 0), (3, 1, 1), (2, 2, 1)])
    x_order, w_order = rng.choice([1, 1, -1]), rng.choice([1, -1])
    x = te.placeholder([rows * stride + taps - 1, terms][::x_order], rng.choice(types), "x")
    w = te.placeholder([taps, *[terms, columns][::w_order]], rng.choice(types), "w")
    zero, args = te.placeholder((), x.dtype, "zero"), [x, w]
    source, weights = x, w
    if before:
        args.append(zero)

        def padded(*at):
            row, term = at[::x_order]
            return te.if_then_else(row >= before, x[(row - before, term)[::x_order]], zero)

        source = te.compute(x.shape, padded)
    if dot.largest:
        low = rng.choice([-dot.largest, 0]) * (w.dtype == "int8")
        weights = te.compute(w.shape, lambda *at: te.min(te.max(w[at], low), low + 2 * dot.largest - (low == 0)))
    tap, r = te.reduce_axis((0, taps)), te.reduce_axis((0, terms))
    centre = 0 if is_float or x.dtype == "int16" else rng.choice([0, 0, 0, 3, 128])

    def element(i, j):
        a = source[(i * stride + tap, r)[::x_order]].astype(total)
        a, b = a - centre if centre else a, weights[(tap, *(r, j)[::w_order])].astype(total)
        return te.sum(a * b if rng.random() < 0.5 else b * a, axis=[tap, r])

    result = sums = te.compute((rows, columns), element)
    if rng.random() < 0.5:
        narrow = (lambda value: value.astype("bfloat16")) if is_float else (lambda value: (value >> 9).astype("uint8"))
        result = te.compute(sums.shape, lambda *at: narrow(sums[at]))
    constants = [each for each, odds in ((w, 0.7), (x, 0.1)) if rng.random() < odds]
    return define([*args, result], constants=constants[:1])


def whole_range(definition, rng):
    """A third of the tensors hold only their type's extremes. Floats are whole numbers, whose sums are exact."""
    for arg in definition.args[:-1]:
        low, high = (-255, 255) if arg.dtype.is_float else (np.iinfo(arg.dtype).min, np.iinfo(arg.dtype).max)
        extremes = rng.choice([[low], [high], [low, high]][rng.integers(3)], arg.shape)
        yield np.asarray(extremes if rng.random() < 0.33 else rng.integers(low, high + 1, arg.shape)).astype(arg.dtype)


def tensorized(name, seed):
    """A definition that the instruction can sum, and the step that says so."""
    rng, dot = random.Random(seed), DOTS[name]
    while True:
        definition = random_product(rng, dot)
        for stage in definition.stages:
            if (axes := summed_axes(stage)) and operands_for(definition, stage, dot):
                return definition, Tensorize(stage.name, axes[-1].name, name)


def check(name, seed, agent=None, count=2):
    """The rules go on from the given step, whatever instruction they would have chosen."""
    rng, (definition, step) = np.random.default_rng(seed), tensorized(name, seed)
    hardware = pinned(f"llvm -num-cores={1 + seed % 2} {CPUS[name][seed // 2 % len(CPUS[name])]}").hardware
    assert DOTS[name] in dots_of(hardware)
    host, run = programs.hardware_of("host"), partial(emulated.run, agent) if agent else programs.run
    cases = []
    for sizes in programs.random_sizes(definition, rng, 4) if definition.symbols else [{}, {}]:
        inputs = list(whole_range(fixed := definition.at(sizes), rng))
        cases.append((sizes, inputs, evaluate(fixed, inputs)))
    rewritten = Task(apply_steps(State(definition), [step]).definition)
    vars(rewritten)["key"] = f"{definition.key} {step}"
    for each in programs.random_schedules(rewritten, hardware, rng, count):
        schedule, sizes = Schedule(Task(definition), each.variant, (step, *each.steps)), {}
        try:
            module = compile_schedule(schedule, hardware if agent or not host.lacks(hardware) else host)
            for sizes, inputs, expected in cases:
                np.testing.assert_array_equal(run(module, inputs, rng, 2 * (seed % 3 == 0), sizes)[0], expected[0])
        except Exception as error:
            error.add_note(f"{name}, seed {seed}, at {sizes}:\n{schedule}")
            raise


def emulator():
    return closing(Agent(Device.of("local", None, QEMU)))


if __name__ == "__main__":
    failed = 0
    with emulator() as qemu:
        for row in sys.argv[3:] or CPUS:
            seeds, _, failures = long_run(partial(check, row, agent=qemu if row in ON_ARM else None))
            print(f"{row}: {2 * len(seeds):,} programs, {failures} failures")
            failed += failures
    sys.exit(bool(failed))
