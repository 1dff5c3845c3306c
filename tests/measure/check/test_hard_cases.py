"""The output check on zeros, flat and non-negative data."""

import numpy as np
import pytest

from autosched import te
from autosched.backends.build import compile_schedule
from autosched.measure.bench import Bench
from autosched.measure.check.fixture import WrongAnswer
from autosched.measure.loaded import Job
from autosched.measure.timing import SamplingPlan
from autosched.target import Setting, Target
from autosched.task import DIRECT, Task
from autosched.te.definition import define
from support.programs import random_schedules
from support.random_definitions import random_definition


def of_two(formula):
    a, b = te.placeholder((64, 32)), te.placeholder((64, 32))
    return Task(define([a, b, te.compute((64, 32), lambda i, j: formula(a[i, j], b[i, j]))]))


def try_out(task, program, count=1):
    bench, hardware = Bench(), Target("llvm -num-cores=1").hardware
    bench.select(task.key, 0, task)
    schedules = random_schedules(program, hardware, np.random.default_rng(0), count)
    return [
        bench.trial(Job(compile_schedule(each, hardware), DIRECT, Setting(hardware)), SamplingPlan(1, 1))
        for each in schedules
    ]


@pytest.mark.parametrize(
    ("right", "wrong", "data"),
    [
        (lambda a, b: te.sqrt(te.abs(a - b)), lambda a, b: te.abs(a - b) / te.sqrt(te.abs(a - b)), "flat"),
        (lambda a, b: te.sqrt(a * a + b * b), lambda a, b: te.sqrt(a * a + b * b - 1e-9), "zeros"),
    ],
)
def test_a_program_that_is_right_on_random_data_alone_is_a_wrong_answer(right, wrong, data):
    assert try_out(of_two(right), of_two(right))
    with pytest.raises(WrongAnswer, match=f"on {data}"):
        try_out(of_two(right), of_two(wrong))


def test_data_on_which_the_order_of_a_sum_decides_the_answer_condemn_no_program():
    x, r = te.placeholder((16, 777)), te.reduce_axis((0, 777))
    mean = te.compute((16,), lambda i: te.sum(x[i, r], axis=r))
    task = Task(define([x, te.compute((16, 777), lambda i, j: te.tanh((x[i, j] - mean[i] / 777) * 1e4))]))
    assert len(try_out(task, task, 6)) == 6


@pytest.mark.parametrize("seed", [*range(12), *(pytest.param(n, marks=pytest.mark.long) for n in range(12, 120))])
def test_right_programs_of_random_definitions_pass(seed):
    task = Task(random_definition(seed))
    assert len(try_out(task, task, 2)) == 2
