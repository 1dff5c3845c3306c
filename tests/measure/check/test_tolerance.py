"""Correct programs are imitated in NumPy, with the least accurate order of operations that a schedule could have."""

import numpy as np
import pytest

from autosched import te
from autosched.measure.check.reference import reference_for
from autosched.measure.check.tolerance import Tolerance, largest
from autosched.task import Task
from autosched.te.definition import define
from support.definitions import conv, matmul, norm


def data(definition):
    reference = reference_for(Task(definition))
    return *reference.inputs.values(), *reference.outputs.values()


def fault(definition, actual, expected, variant=False):
    return Tolerance.of(definition, variant=variant).fault(np.asarray(actual), expected, largest(expected))


def one_by_one(terms):
    return np.cumsum(terms, axis=-1, dtype=np.float32)[..., -1]


@pytest.mark.parametrize(("m", "n", "k"), [(8, 8, 4608), (1, 1, 50_000), (1, 1, 3)])
def test_a_long_sum_passes_and_one_dropped_term_does_not(m, n, k):
    definition = matmul(m, n, k)
    x, w, expected = data(definition)
    terms = x[:, None, :] * w.T
    assert fault(definition, one_by_one(terms), expected) is None
    assert fault(definition, one_by_one(terms[..., :-1]), expected, variant=True)


@pytest.mark.parametrize("rows", [256, 1024, 4096])
def test_millions_of_positive_terms_summed_one_by_one_pass(rows):
    definition = norm(rows, 1024)
    x, expected = data(definition)
    assert fault(definition, np.sqrt(one_by_one((x * x).ravel())), expected) is None
    assert fault(definition, np.sqrt(one_by_one((x * x)[: rows * 15 // 16].ravel())), expected)


def test_winograd_f63_passes_as_a_variant():
    definition = conv(6, 512, 16)
    x, w, bias, expected = data(definition)
    points = np.array([0, 1, -1, 2, -2, 0.5, -0.5])

    def evaluation(terms):
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    at, g, bt = (m.astype(np.float32) for m in (evaluation(6).T, evaluation(3), np.linalg.inv(evaluation(8)).T))
    v = bt @ np.pad(x[0], [(1, 1), (1, 1), (0, 0)]).transpose(2, 0, 1) @ bt.T
    u = g @ w.transpose(3, 2, 0, 1) @ g.T
    y = at @ one_by_one((u * v).transpose(0, 2, 3, 1)) @ at.T
    assert fault(definition, np.maximum(y.transpose(1, 2, 0) + bias, 0)[None], expected, variant=True) is None


def test_float64_is_held_to_its_own_precision():
    definition = matmul(4, 4, 64, dtype="float64")
    x, w, expected = data(definition)
    assert fault(definition, x @ w, expected) is None
    assert fault(definition, (x @ w).astype(np.float32).astype(np.float64), expected)


def test_nan_and_infinity_must_be_where_the_reference_has_them():
    definition, expected = matmul(2, 2, 2), np.float32([1, np.nan, np.inf, -np.inf])
    assert fault(definition, expected.copy(), expected) is None
    for at, value in enumerate([np.nan, 0, 1e38, np.inf]):
        actual = expected.copy()
        actual[at] = value
        assert f"1 of 4 elements are wrong: at [{at}]" in fault(definition, actual, expected)


def test_integers_must_be_exact():
    definition = matmul(40, 40, 8, dtype="int32")
    x, w, expected = data(definition)
    actual = x @ w
    assert fault(definition, actual, expected) is None
    actual[3, 4] += 1
    assert "at [3, 4]" in fault(definition, actual, expected)


def test_a_rare_element_may_round_the_other_way_only_after_inexact_arithmetic():
    x = te.placeholder((5000,))
    exact = define([x, te.compute(x.shape, lambda i: te.floor(x[i]))])
    inexact = define([x, te.compute(x.shape, lambda i: te.floor(x[i] * 3.3 + 0.1))])
    expected = np.ones(5000, np.float32)
    one, many, unwritten = expected.copy(), expected.copy(), expected.copy()
    one[7], many[:9], unwritten[7] = 0, 0, np.nan
    assert fault(inexact, one, expected) is None
    assert fault(exact, one, expected) and fault(inexact, many, expected) and fault(inexact, unwritten, expected)
