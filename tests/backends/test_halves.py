"""Every half float widens exactly, and float32 rounds to them as NumPy's does, with and without an instruction."""

import numpy as np
import pytest

from autosched import te
from autosched.backends.build import compile_schedule
from autosched.search.policy.default import default_schedule
from autosched.task import Task
from autosched.te.definition import define
from autosched.te.evaluate import evaluate
from support import programs


@pytest.fixture(params=["host", "sse"])
def target(request):
    if reason := programs.obstacle(request.param):
        pytest.skip(reason)
    return request.param


def cast(values, dtype, target):
    x = te.placeholder(values.shape, values.dtype)
    task = Task(define([x, te.compute(x.shape, lambda i: x[i].astype(dtype))]))
    hardware = programs.hardware_of(target)
    module = compile_schedule(default_schedule(task, hardware), hardware)
    return programs.run(module, [values], np.random.default_rng(0))[0], evaluate(task.definition, [values])[0]


def assert_same_bits(actual, expected):
    is_nan = np.isnan(expected.astype(np.float32))
    np.testing.assert_array_equal(np.isnan(actual.astype(np.float32)), is_nan)
    assert actual[~is_nan].tobytes() == expected[~is_nan].tobytes()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_all_values_widen_and_all_ties_round_to_even(dtype, target):
    every = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    assert_same_bits(wide := cast(every, "float32", target)[0], every.astype(np.float32))
    ties = (wide[:-1].astype(np.float64) / 2 + wide[1:] / 2).astype(np.float32)
    near = [np.nextafter(ties, np.float32(side)) for side in (np.inf, -np.inf)]
    values = np.concatenate([wide, ties, *near, np.float32([65519.9, 65520, 1e5, 3.4e38, 1e-45])])
    assert_same_bits(cast(values, dtype, target)[0], values.astype(dtype))


@pytest.mark.parametrize("source", ["float16", "float32", "float64"])
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "int32", "uint32", "uint64"])
def test_a_cast_to_integers_saturates_and_takes_nan_to_zero(source, dtype, target):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    edges = [
        np.nan,
        np.inf,
        -np.inf,
        2.9,
        -0.9,
        *(sign * 2.0**bits for sign in (1, -1) for bits in (7, 8, 15, 31, 32, 64)),
    ]
    with np.errstate(over="ignore"):
        actual, expected = cast(np.array(edges).astype(source), dtype, target)
    assert actual[:5].tolist() == [0, high, low, 2, 0]
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "bfloat16", "float16", "bool"])
@pytest.mark.parametrize("count", [17, 18, 33, 65])
def test_a_short_last_vector_is_stored_as_narrow_as_the_others(count, dtype, target):
    actual, expected = cast(np.arange(count, dtype=np.float32), dtype, target)
    np.testing.assert_array_equal(actual, expected)
