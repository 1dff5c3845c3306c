"""Choices that the rules must not drop."""

import pytest

from autosched import te
from autosched.search.policy.default import default_schedule
from autosched.task import Task
from autosched.te.definition import define
from support import programs


def chain(size, dtype="float32"):
    a, b, c = (te.placeholder((size, size), dtype, name) for name in "abc")
    r, s = te.reduce_axis((0, size)), te.reduce_axis((0, size))
    return define([a, b, c, te.compute((size, size), lambda i, j: te.sum(a[i, r] * b[r, s] * c[s, j], axis=[r, s]))])


def scaled_sum(size):
    x, w, c, r = te.placeholder((size, 19)), te.placeholder((19,)), te.placeholder((size,)), te.reduce_axis((0, 19))
    return define([x, w, c, te.compute((size,), lambda i: te.sum(c[i] * x[i, r] * w[r], axis=r))])


def test_a_product_of_three_matrices_takes_cubic_work():
    assert default_schedule(Task(chain(64)), programs.hardware_of("avx2")).state().definition.flop_ct <= 4 * 64**3


@pytest.mark.parametrize("definition", [chain(11), chain(9, "int32"), scaled_sum(23), scaled_sum(te.var("n"))])
def test_factors_outside_their_sums_give_the_same_result(definition):
    programs.check(definition, 0, "host")


@pytest.mark.parametrize("target", ["avx2", "wide"])
def test_heavy_arithmetic_runs_along_the_points_and_not_along_their_three_coordinates(target):
    p, j = te.placeholder((1024, 3)), te.reduce_axis((0, 1024))

    def force(i, d):
        squared = sum((p[i, n] - p[j, n]) * (p[i, n] - p[j, n]) for n in range(3)) + 0.01
        return te.sum((p[j, d] - p[i, d]) / (squared * te.sqrt(squared)), axis=j)

    state = default_schedule(Task(define([p, te.compute((1024, 3), force)])), programs.hardware_of(target)).state()
    assert [plan.vector for name, plan in state.plans.items() if state.analysis(name).reduction] in (["i0"], ["r0"])
