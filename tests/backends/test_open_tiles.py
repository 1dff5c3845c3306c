"""Tiles along an open axis, far beyond the size that they were chosen for."""

import numpy as np

from autosched import te
from autosched.backends.build import compile_schedule
from autosched.task import Task
from autosched.te.definition import define
from autosched.te.dim import value
from autosched.te.evaluate import evaluate
from support import programs


def test_a_longer_row_does_not_make_its_maximum_more_often():
    x, r = te.placeholder((3, n := te.var("n"))), te.reduce_axis((0, n))
    largest = te.compute((3,), lambda i: te.max(x[i, r], axis=r))
    definition = define([x, te.compute((3, n), lambda i, j: x[i, j] - largest[i])])
    hardware, rng, row = programs.hardware_of("host", 2), np.random.default_rng(0), {"n": 5003}
    schedules = programs.random_schedules(Task(definition), hardware, rng, 12)
    fused = [each for each in schedules if any(plan.parent for plan in each.state().plans.values())]
    assert fused
    for module in (compile_schedule(each, hardware) for each in fused):
        [phase], data = module.executable.phases, rng.standard_normal((3, 5003), np.float32)
        assert value(phase.chunks, {"n": 10**7}) <= 3 * definition.symbols[0].hint
        np.testing.assert_array_equal(programs.run(module, [data], rng, 0, row), evaluate(definition.at(row), [data]))
