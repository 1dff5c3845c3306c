"""Sorts, scatters and reductions with bounds from data: against NumPy and SciPy, and under any schedule."""

from functools import partial

import numpy as np
import pytest
import scipy.sparse

import autosched
from autosched import te
from autosched.errors import ArgumentError, DefinitionError
from autosched.target import Target
from autosched.te.definition import Definition, define
from autosched.te.dim import Symbol
from autosched.te.evaluate import evaluate
from autosched.te.tensor import value_of
from support import gpu_programs, gpus, programs
from support.definitions import random_inputs

pytestmark = pytest.mark.filterwarnings("ignore:There is no record")
N, M = (value_of(Symbol(name, hint).dim) for name, hint in (("n", 40), ("m", 9)))


def sparse_product(rows, entries, columns, width=(), reducer=te.sum):
    values, places = te.placeholder((entries,)), te.placeholder((entries,), "int32")
    starts, x = te.placeholder((rows + 1,), "int32"), te.placeholder((columns, *width))

    def row(i, *j):
        r = te.reduce_axis((starts[i], starts[i + 1]))
        return reducer(values[r] * x[(places[r], *j)], axis=r)

    return [values, places, starts, x, te.compute((rows, *width), row)]


def sorting(shape, axis, count=None, descending=False, dtype="float32"):
    x = te.placeholder(shape, dtype)
    return [x, te.argsort(x, axis, count, descending)]


def largest_values(shape, count):
    x = te.placeholder(shape)
    order = te.argsort(te.compute(shape, lambda i, j: -x[i, j]), 1, count)
    return [x, te.compute(order.shape, lambda i, j: x[i, order[i, j]])]


def scattering(shape, axis, extent, is_shared, reducer=te.sum, dtype="float32"):
    values, places = te.placeholder(shape, dtype), te.placeholder((shape[axis],) if is_shared else shape, "int64")
    result = te.scatter(values, places, extent, axis, reducer)
    return [values, places, te.compute(result.shape, lambda *at: te.max(result[at], -3))]


def causal(length, width):
    p, v = te.placeholder((length, length)), te.placeholder((length, width))

    def element(i, j):
        r = te.reduce_axis((0, i + 1))
        return te.sum(p[i, r] * v[r, j], axis=r)

    return [p, v, te.compute((length, width), element)]


def padded_sums(batch, length):
    x, lengths = te.placeholder((batch, length, 3, 20)), te.placeholder((batch,), "int64")

    def element(b, j):
        r, s = te.reduce_axis((0, lengths[b])), te.reduce_axis((0, 3))
        return te.sum(x[b, r, s, j], axis=[s, r])

    return [x, lengths, te.compute((batch, 20), element)]


def looked_up_sums(length, width):
    table, places = te.placeholder((11,)), te.placeholder((length, width), "int32")
    r = te.reduce_axis((0, length))
    return [table, places, te.compute((length, width), lambda i, j: te.sum(table[places[r, j]], axis=r, where=r <= i))]


CASES = [
    (sparse_product, 30, 200, 17),
    (sparse_product, M, N, 17, (21,)),
    (sparse_product, 1, 9, 1, (), te.max),
    (sparse_product, 13, 50, 8, (M,), te.min),
    (sorting, (100,), 0),
    (sorting, (5, 33, 3), 1, 7, True),
    (sorting, (M, N), 1, None, True, "int8"),
    (sorting, (N, 4), 0, 1, False, "bool"),
    (sorting, (3, 1), 1),
    (largest_values, (M, 50), 5),
    (scattering, (200,), 0, 13, True),
    (scattering, (N, 37), 0, M, True),
    (scattering, (6, 20, M), 1, 9, True, te.max),
    (scattering, (4, 30), 1, 7, False, te.min, "int32"),
    (scattering, (1, 5), 0, 1, False),
    (causal, 33, 20),
    (causal, N, 5),
    (padded_sums, M, 12),
    (looked_up_sums, 70, 19),
]


@pytest.mark.parametrize(("seed", "case"), list(enumerate(CASES)))
@pytest.mark.parametrize("target", ["llvm", pytest.param("opencl", marks=pytest.mark.long)])
def test_any_schedule_equals_the_evaluator(target, seed, case):
    hardware = Target(target if target == "llvm" else gpus.require(target)).hardware
    definition = Definition.from_json(define(case[0](*case[1:])).to_json())
    run = partial(gpu_programs.run, hardware) if hardware.gpu else programs.run
    programs.check_on(hardware, definition, seed, 3, run)


def both_ways(function, arguments, *inputs):
    """By the evaluator, and by compiled code."""
    [expected] = evaluate(define(function(*arguments)), inputs)
    autosched.SearchTask(function, arguments).compile()(*inputs, actual := np.empty_like(expected))
    return expected, actual


def test_a_sparse_product_equals_scipys_with_empty_and_full_rows():
    rng = np.random.default_rng(0)
    dense = rng.standard_normal((40, 30), "float32") * (rng.random((40, 30)) < np.linspace(-0.2, 1.2, 40)[:, None])
    a, x = scipy.sparse.csr_array(dense), rng.standard_normal(30, "float32")
    for y in both_ways(sparse_product, (40, a.nnz, 30), a.data, a.indices, a.indptr, x):
        np.testing.assert_allclose(y, a @ x, atol=1e-5)


def test_a_causal_product_takes_the_lower_triangle():
    p, v = random_inputs(define(causal(20, 6)))
    for y in both_ways(causal, (20, 6), p, v):
        np.testing.assert_allclose(y, np.tril(p) @ v, atol=1e-4)


@pytest.mark.parametrize(("descending", "order"), [(False, [4, 2, 3, 0, 6, 7, 1, 5]), (True, [1, 5, 7, 0, 6, 2, 3, 4])])
@pytest.mark.parametrize("count", [1, 4, 8])
def test_sorting_is_stable_and_takes_nan_for_the_largest(descending, order, count):
    x = np.array([1, np.nan, 0, -0.0, -np.inf, np.nan, 1, np.inf], "float32")
    for found in both_ways(sorting, ((8,), 0, count, descending), x):
        assert found.tolist() == order[:count]


def test_a_scatter_adds_values_of_one_place_and_leaves_the_identity_elsewhere():
    for y in both_ways(scattering, ((4,), 0, 5, True), np.array([1, 2, 4, 8], "float32"), np.array([3, 0, 3, 4])):
        assert y.tolist() == [2, 0, 0, 5, 8]


@pytest.mark.parametrize("place", [-1, 5, 1 << 62])
def test_a_place_out_of_range_is_an_error(place):
    kernel = autosched.SearchTask(scattering, ((2,), 0, 5, True)).compile()
    with pytest.raises(ArgumentError, match="out of range"):
        kernel(np.ones(2, "float32"), np.array([0, place]), np.empty(5, "float32"))


@pytest.mark.parametrize(
    ("starts", "places"), [([0, 1, 4], [0, 0, 0]), ([-1, 1, 3], [0, 0, 0]), ([0, 1, 3], [0, 2, 0])]
)
def test_a_bound_or_a_column_out_of_range_is_an_error(starts, places):
    inputs = np.ones(3, "float32"), np.array(places, "int32"), np.array(starts, "int32"), np.ones(2, "float32")
    with pytest.raises(ArgumentError, match="out of range"):
        evaluate(define(sparse_product(2, 3, 2)), inputs)
    with pytest.raises(ArgumentError, match="out of range"):
        autosched.SearchTask(sparse_product, (2, 3, 2)).compile()(*inputs, np.empty(2, "float32"))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda x: te.argsort(x, 1), "no axis 1"),
        (lambda x: te.argsort(x, count=9), "first 9 of only 8"),
        (lambda x: te.argsort(x[0]), "whole tensor"),
        (lambda x: te.scatter(x, x, 3), "tensor of integers"),
        (lambda x: te.scatter(x, te.placeholder((7,), "int32"), 3), "must have the shape"),
        (lambda x: te.reduce_axis((0, x[0])), "not a Python number"),
    ],
)
def test_misuse_is_named(make, message):
    with pytest.raises(DefinitionError, match=message):
        make(te.placeholder((8,)))
