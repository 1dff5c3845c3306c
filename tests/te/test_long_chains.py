"""The work of scheduling a chain of stages grows with its length, and no faster."""

import cProfile
import pstats

import numpy as np
import pytest

import autosched
from autosched import te
from autosched.schedule.state import State
from autosched.search.policy.mutation import mutate
from autosched.search.space.derivation import derive
from autosched.target import Target
from autosched.task import Task
from autosched.te.definition import Definition, define
from support.random_definitions import random_definition


def chain(length, step):
    x = y = te.placeholder((64,))
    for _ in range(length):
        y = te.compute((64,), lambda i, y=y: step(y, i))
    return [x, y]


def calls_of(function, *args):
    with cProfile.Profile() as profile:
        function(*args)
    return pstats.Stats(profile).total_calls


def window_sum(y, i):
    r = te.reduce_axis((0, 2))
    return te.sum(y[(i + r) % 64], axis=r)


@pytest.mark.long
@pytest.mark.filterwarnings("ignore:.*default schedule")
def test_compiling_twice_the_stages_takes_twice_the_calls():
    def run(length):
        kernel = autosched.SearchTask(chain, (length, lambda y, i: y[i] + 1)).compile()
        kernel(np.zeros(64, "float32"), result := np.empty(64, "float32"))
        assert (result == length).all()

    assert calls_of(run, 1400) < 2.4 * calls_of(run, 700)


def test_deriving_and_mutating_stages_that_stay_apart_takes_calls_in_proportion():
    hardware = Target("llvm -mcpu=x86-64-v3 -num-cores=1").hardware

    def run(length):
        sketch = derive(Task(define(chain(length, window_sum))), hardware)[0]
        sketch.nests(mutate(sketch, np.ones((2, sketch.width), np.int64), hardware, np.random.default_rng(0)))

    assert calls_of(run, 120) < 4.4 * calls_of(run, 30)


@pytest.mark.parametrize("seed", range(20))
def test_what_a_rewrite_carries_over_is_what_would_be_worked_out_anew(seed):
    task = Task(random_definition(seed))
    for sketch in derive(task, Target("llvm -mcpu=x86-64-v3 -num-cores=4").hardware):
        state = State(task.definition)
        for step in (each for each in sketch.steps if not each.searched):
            carried = (state := step.apply(state)).definition
            fresh = Definition(carried.buffers, carried.stages)
            for name in ("by_name", "readers", "constant_names"):
                assert getattr(carried, name) == getattr(fresh, name)
