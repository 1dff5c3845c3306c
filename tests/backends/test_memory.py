"""Vectors whose lanes are not adjacent in memory."""

import re
from dataclasses import replace

import numpy as np
import pytest

import autosched
from autosched import te
from autosched.backends.build import compile_schedule
from autosched.schedule.rewrites import Inline
from autosched.schedule.schedule import Schedule
from autosched.schedule.state import WHOLE
from autosched.schedule.steps import Prefetch, Tile, Vectorize
from autosched.task import Task
from autosched.te.definition import define
from autosched.te.evaluate import evaluate
from support.definitions import random_inputs
from support.programs import TARGETS, hardware_of, obstacle, run
from support.targets import pinned

X86 = "llvm -mtriple=x86_64-linux-gnu -mcpu=x86-64-v"


def tiled(definition, vector, lanes, *others, **sizes):
    stage = definition.stages[-1].name
    tiles = [Tile(stage, axis, (WHOLE, WHOLE, size)[axis[0] == "r" :]) for axis, size in sizes.items()]
    return Schedule(Task(definition), "direct", (Vectorize(stage, vector, lanes), *tiles, *others))


def assert_right(schedule, target):
    if reason := obstacle(target):
        pytest.skip(reason)
    definition, module = schedule.task.definition, compile_schedule(schedule, hardware_of(target))
    inputs = random_inputs(definition, 0)
    for seed in range(3):  # the unreadable pages change sides
        [actual] = run(module, inputs, np.random.default_rng(seed))
        np.testing.assert_allclose(actual, evaluate(definition, inputs)[0], rtol=1e-5, atol=1e-5)


def assembly(schedule, target):
    return autosched.build(schedule, schedule.task.definition.args, pinned(target)).get_source("asm")


def transpose(rows, columns, dtype="float32"):
    x = te.placeholder((columns, rows), dtype)
    return define([x, te.compute((rows, columns), lambda i, j: x[j, i])])


def padded_with_stride(length, stride, dtype="float32"):
    x = te.placeholder((3, length), dtype)

    def element(i, j):
        at = j * stride - 3
        return te.if_then_else(te.all(i >= 1, at >= 0, at < length), x[i - 1, at], te.const(0, dtype))

    return define([x, te.compute((4, length // stride + 5), element)])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("columns", "size"), [(2, 2), (3, 3), (4, 4), (4, 2), (23, 7), (23, 1)])
def test_stores_along_a_strided_axis_reach_their_places(target, columns, size):
    for lanes, dtype in [(16, "float32"), (2, "float64"), (8, "bool")]:
        assert_right(tiled(transpose(37, columns, dtype), "i0", lanes, i0=2 * lanes, i1=size), target)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("stride", [2, 3, 4])
def test_a_strided_load_under_conditions_reads_only_inside_its_buffer(target, stride):
    for lanes, size, dtype in [(16, 16, "float32"), (8, 64, "float64"), (4, 8, "int8")]:
        assert_right(tiled(padded_with_stride(83, stride, dtype), "i1", lanes, i1=size), target)


@pytest.mark.parametrize(("target", "lanes"), [(f"{X86}3", 8), (f"{X86}4", 16)])
def test_neither_is_made_element_by_element(target, lanes):
    stores = assembly(tiled(transpose(64, 64), "i0", lanes, i0=lanes, i1=8), target)
    loads = assembly(tiled(padded_with_stride(251, 2), "i1", lanes, i1=lanes), target)
    assert not re.search(r"gather|scatter|movss|extractps|insertps", stores + loads)


def test_the_residual_and_the_result_are_prefetched_once_a_line_before_the_loop():
    x, w, residual = (te.placeholder((64, 64)) for _ in range(3))
    r = te.reduce_axis((0, 64))
    y = te.compute((64, 64), lambda i, j: te.sum(x[i, r] * w[r, j], axis=r))
    definition = define([x, w, residual, te.compute((64, 64), lambda i, j: y[i, j] + residual[i, j])])
    product, result = (stage.name for stage in definition.stages)
    schedule = tiled(definition, "i1", 8, Prefetch(result, (4,)), i0=2, i1=32)
    schedule = replace(schedule, steps=(Inline(product), *schedule.steps))
    before, _, rest = assembly(schedule, f"{X86}3").partition("vfmadd")
    assert before.count("prefetch") == 2 * 2 * 2 and "prefetch" not in rest
    assert_right(schedule, "host")
