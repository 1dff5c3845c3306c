"""Running reductions, in the evaluator and under any schedule."""

import operator
from functools import partial

import numpy as np
import pytest

import autosched
from autosched import te
from autosched.schedule.carry import Carry, Scan
from autosched.target import Target
from autosched.te.definition import define
from autosched.te.dim import Symbol
from autosched.te.evaluate import evaluate
from autosched.te.tensor import value_of
from support import gpu_programs, gpus, programs
from support.definitions import random_inputs
from support.models import Net, assert_close

TESTS = [operator.le, operator.lt, operator.ge, operator.gt]
xor = te.comm_reducer(operator.xor, lambda dtype: te.const(0, dtype))


def along_rows(test, length, reducer=te.sum, dtype="float32"):
    x, r = te.placeholder((length, 3), dtype), te.reduce_axis((0, length))
    return define([x, te.compute((length, 3), lambda i, j: reducer(x[r, j], axis=r, where=test(r, i)))])


def along_columns(test, length, reducer=te.sum, dtype="float32"):
    x, r = te.placeholder((2, length), dtype), te.reduce_axis((0, length))
    y = te.compute((2, length), lambda j, i: reducer(x[j, r] * 3, axis=r, where=test(r, i)))
    return define([x, te.compute(y.shape, lambda j, i: y[j, i] - x[j, i])])


@pytest.mark.parametrize("test", TESTS)
def test_the_evaluator_takes_the_terms_that_the_condition_names(test):
    [x] = random_inputs(definition := along_rows(test, 9, te.max))
    expected = [x[test(np.arange(9), i)].max(0, initial=-np.inf) for i in range(9)]
    np.testing.assert_array_equal(evaluate(definition, [x])[0], expected)


def cases():
    kinds = [(te.sum, "float32"), (te.max, "float32"), (te.sum, "int64"), (xor, "uint8"), (te.min, "int32")]
    for seed in range(10):
        length = [65, 256, value_of(Symbol("n", 100).dim), 1111][(seed + seed // 4) % 4]
        yield seed, [along_rows, along_columns][seed // 5](TESTS[seed % 4], length, *kinds[seed % 5])


@pytest.mark.parametrize(("seed", "definition"), list(cases()))
@pytest.mark.parametrize("target", ["llvm", pytest.param("opencl", marks=pytest.mark.long)])
def test_any_schedule_is_linear_and_right(target, seed, definition):
    hardware = Target(target if target == "llvm" else gpus.require(target)).hardware
    run = partial(gpu_programs.run, hardware) if hardware.gpu else programs.run
    for schedule in programs.check_on(hardware, definition, seed, 2, run):
        assert isinstance(schedule.steps[0], Carry | Scan)


def test_a_term_that_no_result_takes_is_not_read():
    x, r = te.placeholder((100,)), te.reduce_axis((0, 100))
    definition = define([x, te.compute((100,), lambda i: te.sum(x[r + 1], axis=r, where=r < i))])
    np.testing.assert_array_equal(evaluate(definition, [np.ones(100)])[0], np.arange(100))
    programs.check_on(Target("llvm").hardware, definition, 0, 4, programs.run)


@pytest.mark.long
@pytest.mark.filterwarnings("ignore:There is no record")
def test_a_sum_of_millions_of_terms_ends_and_loses_nothing():
    net = Net()
    model = net.model(net.CumSum(net.input(np.full(5_000_001, 0.1, np.float32), ["n"]), 0))
    outputs = autosched.compile(model, typical={"n": 100}).run(net.feed)
    assert_close(outputs, [net.feed["x0"].cumsum(dtype="float64").astype("float32")], 2e-6)
