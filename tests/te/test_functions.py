import numpy as np
import pytest

import autosched
from autosched import te
from autosched.te.definition import define
from autosched.te.evaluate import evaluate

pytestmark = pytest.mark.filterwarnings("ignore::autosched.records.errors.RecordWarning", "ignore::RuntimeWarning")
FLOATS = np.float32([0, -0.0, 1e-30, -1e-6, 0.3, -0.99, 1, -1, 1.5, 8, 1000, -77, 2**40, 3e38, np.inf, -np.inf, np.nan])


def value(function, *arrays):
    tensors = [te.placeholder(each.shape, each.dtype) for each in arrays]
    return evaluate(define([*tensors, function(*tensors)]), arrays)[0]


def in_code(function, *arrays):
    def workload():
        tensors = [te.placeholder(each.shape, each.dtype) for each in arrays]
        return [*tensors, function(*tensors)]

    autosched.SearchTask(workload).compile()(*arrays, out := np.empty_like(value(function, *arrays)))
    return out


NAMES = "log2 log10 log1p tan atan asin acos sinh cosh asinh acosh atanh isinf isfinite"


@pytest.mark.parametrize("name", NAMES.split())
def test_a_function_gives_what_numpy_does(name):
    expected = getattr(np, name)(FLOATS.astype(float)).astype("float32")
    np.testing.assert_allclose(value(getattr(te, name), FLOATS), expected, rtol=2e-6)


def test_the_logarithm_of_a_power_of_its_base_is_whole():
    assert in_code(te.log2, np.ldexp(np.float32(1), np.arange(-149, 128))).tolist() == list(range(-149, 128))
    assert value(te.log10, 10 ** np.arange(10, dtype="int32")).tolist() == list(range(10))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "uint32", "int64", "uint64"])
def test_bits_are_counted(dtype):
    limits = np.iinfo(dtype)
    x = np.random.default_rng(0).integers(limits.min, limits.max, 37, dtype)
    x[:3] = limits.min, limits.max, 0
    assert in_code(te.popcount, x).tolist() == [(int(each) % 2**limits.bits).bit_count() for each in x]


def test_quotients_round_down_or_towards_zero():
    a, b = np.int32([7, -7, 7, -7, 6, 0]), np.int32([2, 2, -2, -2, -3, 5])
    assert value(te.floordiv, a, b).tolist() == [3, -4, -4, 3, -2, 0]
    assert value(te.floormod, a, b).tolist() == [1, 1, -1, -1, 0, 0]
    assert value(te.truncdiv, a, b).tolist() == value(te.div, a, b).tolist() == [3, -3, -3, 3, -2, 0]
    assert value(te.truncmod, a, b).tolist() == value(te.fmod, a * np.float32(1), b).tolist() == [1, -1, 1, -1, 0, 0]
    assert value(lambda x: te.truncdiv(x, 2.0), np.float32([7, -7, -4])).tolist() == [3, -3, -2]
    halved = in_code(lambda x: te.compute((12,), lambda i: x[te.truncdiv(i, 2)] + te.truncmod(i - 3, 2)), a)
    assert halved.tolist() == (a.repeat(2) + np.fmod(np.arange(12) - 3, 2)).tolist()


def test_a_reduction_starts_from_init():
    x, start, k = np.float32([[1, 5, 2], [-4, -1, -3]]), np.float32([10, -2]), te.reduce_axis((0, 3))
    assert value(lambda x, y: te.compute(2, lambda i: te.sum(x[i, k], k, init=y[i])), x, start).tolist() == [18, -10]
    assert value(lambda x: te.compute(2, lambda i: te.max(x[i, k], k, k > 0, 0)), x).tolist() == [5, 0]
    with pytest.raises(autosched.AutoschedError, match="whole body"):
        value(lambda x: te.compute(2, lambda i: te.sum(x[i, k], k, init=1).astype("float32")), x)


def test_whole_tensors_broadcast_as_in_numpy():
    a, b = np.arange(6, dtype="float32").reshape(2, 1, 3), np.int32([[1], [-2]])
    found = value(
        lambda a, b: te.max(np.float32(2) * a - b, 1, -a).astype("int32") + te.if_then_else(a < 2, b, 0), a, b
    )
    assert found.tolist() == (np.maximum(2 * a - b, 1) + np.where(a < 2, b, 0)).tolist()
    with pytest.raises(autosched.AutoschedError, match="cannot be broadcast"):
        te.placeholder((2, 3)) + te.placeholder((2,))
