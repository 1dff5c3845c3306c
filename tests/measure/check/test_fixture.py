import numpy as np
import pytest

from autosched import te
from autosched.backends.build import compile_schedule
from autosched.measure.check.fixture import Fixture, WrongAnswer
from autosched.measure.check.reference import reference_for
from autosched.measure.loaded import Job, LoadedHere
from autosched.target import Setting, Target
from autosched.task import DIRECT, Task
from autosched.te.definition import define
from support.programs import random_schedules

PRODUCT = te.comm_reducer(lambda a, b: a * b, lambda dtype: te.const(1, dtype))


def task_of(term, finish=lambda total: total, reducer=te.sum, terms=4096):
    x, r = te.placeholder((64, terms)), te.reduce_axis((0, terms))
    total = te.compute((64,), lambda i: reducer(term(x[i, r], i, r), axis=r))
    return Task(define([x, te.compute((64,), lambda i: finish(total[i]))]))


def check(task, fixture, count):
    hardware = Target("llvm -num-cores=1").hardware
    for schedule in random_schedules(task, hardware, np.random.default_rng(0), count):
        LoadedHere(Job(compile_schedule(schedule, hardware), DIRECT, Setting(hardware)), fixture, None).check()


def wave(phase):
    return task_of(lambda x, i, r: x * te.cos((8 * i * r).astype("float32") * 0.01227 + phase), terms=512)


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        (wave(0.3), wave(0.31)),
        (task_of(lambda x, i, r: x * x, te.cos), task_of(lambda x, i, r: x * x * (r > 0), te.cos)),
        (
            task_of(lambda x, i, r: x, reducer=PRODUCT, terms=64),
            task_of(lambda x, i, r: x * 1.001, reducer=PRODUCT, terms=64),
        ),
        (
            task_of(lambda x, i, r: x, lambda total: te.round(total * 2048).astype("int32"), terms=512),
            task_of(lambda x, i, r: x, lambda total: te.round(total * 2048).astype("int32") + 1, terms=512),
        ),
    ],
    ids=["fourier", "cosine of a sum", "product", "quantised"],
)
def test_where_rounding_errors_grow_right_programs_pass_and_wrong_ones_do_not(right, wrong):
    fixture = Fixture.of(right)
    check(right, fixture, 4)
    with pytest.raises(WrongAnswer):
        check(wrong, fixture, 1)


@pytest.mark.parametrize("task", [task_of(lambda x, i, r: x, te.exp), task_of(lambda x, i, r: -x * x, te.exp)])
def test_data_shrink_until_an_exponential_neither_overflows_nor_vanishes(task):
    [output] = reference_for(task).outputs.values()
    assert np.isfinite(output).all() and len(np.unique(output)) > 32
