import re

import numpy as np
import pytest

import autosched
from autosched import te
from autosched.backends.build import compile_schedule
from autosched.schedule.rewrites import Inline
from autosched.schedule.schedule import Schedule
from autosched.schedule.state import WHOLE
from autosched.schedule.steps import Tile, Vectorize
from autosched.target import Target
from autosched.task import Task
from autosched.te.definition import define
from support.definitions import conv, matmul
from support.programs import hardware_of, obstacle, random_schedules, run
from support.targets import pinned

X86 = "llvm -mtriple=x86_64-linux-gnu -mcpu=x86-64-v"


def innermost_loops(definition, steps, target):
    kernel = autosched.build(Schedule(Task(definition), "direct", tuple(steps)), definition.args, pinned(target))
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


@pytest.mark.parametrize(("rows", "vectors", "unrolled"), [(9, 3, 2), (9, 3, 4), (6, 4, 4), (14, 2, 2)])
def test_an_unrolled_tile_that_just_fits_is_not_spilled(rows, vectors, unrolled):
    steps = [
        Vectorize("t2", "i1", 16),
        Tile("t2", "i0", (WHOLE, WHOLE, rows)),
        Tile("t2", "i1", (WHOLE, WHOLE, 16 * vectors)),
        Tile("t2", "r0", (WHOLE, unrolled)),
    ]
    loops = innermost_loops(matmul(4 * rows, 192, 64), steps, f"{X86}4")
    assert loops and not any("%rsp" in loop for loop in loops)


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


@pytest.mark.parametrize("target", ["avx2", "wide"])
def test_a_masked_load_that_is_wider_than_a_register_keeps_its_mask(target):
    if reason := obstacle(target):
        pytest.skip(reason)
    x, r = te.placeholder((2, 18), "int64"), te.reduce_axis((0, 40))
    y = te.compute((18,), lambda i: te.sum(te.if_then_else(te.all(r >= 1, r < 3, i >= 1), x[r - 1, i - 1], 0), axis=r))
    definition = define([x, y])
    steps = Vectorize("t1", "i0", 16), Tile("t1", "i0", (WHOLE, WHOLE, 32)), Tile("t1", "r0", (WHOLE, 2))
    module = compile_schedule(Schedule(Task(definition), "direct", steps), hardware_of(target))
    values = np.arange(36).reshape(2, 18)
    for seed in range(4):
        [out] = run(module, [values], np.random.default_rng(seed))
        assert out.tolist() == [0, *values.sum(axis=0)[:-1]]


def test_one_element_may_be_read_under_a_condition_that_differs_between_lanes():
    x, r = te.placeholder((3,)), te.reduce_axis((0, 4))
    y = te.compute((8,), lambda i: te.sum(te.if_then_else(te.all(i < 5, r < 3), x[r], 0), axis=r))
    definition, out = define([x, y]), np.empty(8, np.float32)
    steps = Vectorize("t1", "i0", 8), Tile("t1", "r0", (WHOLE, 4))
    autosched.build(Schedule(Task(definition), "direct", steps), definition.args)(np.float32([1, 2, 4]), out)
    assert out.tolist() == [7] * 5 + [0] * 3
