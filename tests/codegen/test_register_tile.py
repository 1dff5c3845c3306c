import re

import numpy as np
import pytest

import autosched
from autosched import te
from autosched.schedule.rewrites import Inline
from autosched.schedule.schedule import Schedule
from autosched.schedule.state import WHOLE
from autosched.schedule.steps import Tile, Vectorize
from autosched.target import Target
from autosched.task import Task
from autosched.te.definition import define
from support.definitions import conv, matmul
from support.programs import random_schedules

X86 = "llvm -mtriple=x86_64-linux-gnu -mcpu=x86-64-v"


def innermost_loops(definition, steps, target):
    kernel = autosched.build(Schedule(Task(definition), "direct", tuple(steps)), definition.args, target)
    blocks = re.split(r"\n(?=\.LBB)", kernel.get_source("asm"))
    return [found[0] for block in blocks if (found := re.match(r"(?s)(\.LBB\w+):.*\t\1\n", block))]


@pytest.mark.parametrize(
    ("target", "lanes", "vectors", "product", "stack"),
    [
        (f"{X86}3", 8, 2, r"vfmadd\w+ps.*ymm", "%rsp"),
        (f"{X86}4", 16, 4, r"vfmadd\w+ps.*zmm", "%rsp"),
        ("llvm -mtriple=aarch64-linux-gnu", 4, 4, r"fmla\tv\d+\.4s", r"\[sp"),
    ],
    ids=["avx2", "avx512", "neon"],
)
def test_a_product_keeps_its_whole_tile_in_registers(target, lanes, vectors, product, stack):
    sizes = {"i0": 6, "i1": lanes * vectors}
    steps = [Vectorize("t2", "i1", lanes), *(Tile("t2", axis, (WHOLE, WHOLE, n)) for axis, n in sizes.items())]
    [loop] = innermost_loops(matmul(48, 128, 64), steps, target)
    assert len(re.findall(product, loop)) == 6 * vectors
    assert not re.search(stack, loop)


def test_padding_stays_in_vectors_and_its_conditions_leave_the_innermost_loop():
    steps = [Inline("t5"), Inline("t4"), Vectorize("t3", "i3", 8), Tile("t3", "i2", (WHOLE, WHOLE, 4))]
    [loop] = innermost_loops(conv(8, 32, 16), [*steps, Tile("t3", "i3", (WHOLE, WHOLE, 16))], f"{X86}3")
    assert len(re.findall(r"vfmadd\w+ps", loop)) == 8
    assert "cmov" not in loop


@pytest.mark.parametrize(("reducer", "expected"), [(te.max, np.max), (te.min, np.min)])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_nan_anywhere_reaches_a_maximum_under_any_schedule(reducer, expected, axis):
    x, r = te.placeholder((37, 37)), te.reduce_axis((0, 37))
    definition = define([x, te.compute((37,), lambda i: reducer(x[(r, i)[:: 1 - 2 * axis]], axis=r))])
    rng, out = np.random.default_rng(0), np.empty(37, np.float32)
    for schedule in random_schedules(Task(definition), Target().hardware, rng, 4):
        kernel = autosched.build(schedule, definition.args)
        for place in [*np.diag_indices(37)[0], None]:
            values = rng.standard_normal((37, 37), np.float32)
            values[3, 5], values[5, 3] = np.inf, -np.inf
            if place is not None:
                values[place, (7 * place) % 37] = np.nan
            kernel(values, out)
            np.testing.assert_array_equal(out, expected(values, axis))
