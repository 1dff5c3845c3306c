import numpy as np
import pytest

from autosched import te
from autosched.errors import ArgumentError
from autosched.measure.check.reference import hard_cases, reference_for
from autosched.task import Task
from autosched.te.definition import define
from support.definitions import conv, softmax


def elementwise(function):
    x = te.placeholder((64,))
    return define([x, te.compute(x.shape, lambda i: function(x[i]))])


def gather(dtype="int32", shift=0, rows=300):
    table, index = te.placeholder((rows,), name="table"), te.placeholder((500,), dtype)
    return define([table, index, te.compute(index.shape, lambda i: table[index[i].astype("int64") + shift])])


@pytest.mark.parametrize("definition", [conv(8, 256, 8), softmax(4, 100)])
def test_data_are_signed_and_repeatable_and_sums_stay_near_one(definition):
    first, second = reference_for(Task(definition)), reference_for(Task(definition))
    assert first.inputs[0].min() < 0 < first.inputs[0].max()
    assert np.array_equal(first.inputs[0], second.inputs[0])
    assert all(output.max() < 8 for output in first.outputs.values())


@pytest.mark.parametrize("function", [te.sqrt, te.log, te.rsqrt])
def test_a_function_of_positive_numbers_gets_them(function):
    assert np.isfinite(reference_for(Task(elementwise(function))).outputs[1]).all()


def test_a_division_by_a_sum_gets_data_that_keep_it_away_from_zero():
    x, r = te.placeholder((4000, 16)), te.reduce_axis((0, 16))
    total = te.compute((4000,), lambda i: te.sum(x[i, r], axis=r))
    definition = define([x, te.compute(x.shape, lambda i, j: x[i, j] / total[i])])
    assert np.abs(reference_for(Task(definition)).outputs[1]).max() < 1


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int64", "float32"])
def test_indices_are_in_range_and_varied(dtype):
    index = reference_for(Task(gather(dtype))).inputs[1]
    assert 0 <= index.min() < 50 < index.max() < 300


def test_indices_that_are_shifted_out_of_range_fall_back_to_zero_or_ask_for_data():
    assert not reference_for(Task(gather(shift=200))).inputs[1].any()
    with pytest.raises(ArgumentError, match=r"table.*task_inputs"):
        reference_for(Task(gather(shift=-200)))
    given = np.full(500, 203, np.int32)
    reference = reference_for(Task(gather(shift=-200), inputs={1: given}))
    assert (reference.outputs[2] == reference.inputs[0][3]).all()


def test_elements_that_share_memory_share_a_value():
    x = te.placeholder((3, 5))
    reference = reference_for(Task(define([x, te.compute(x.shape, lambda i, j: x[i, j])], strides={x: (0, 1)})))
    assert (reference.outputs[1] == reference.outputs[1][0]).all()


def test_bytes_fill_their_range_and_their_requantised_sums_do_not_saturate():
    x, w, scale = te.placeholder((9, 500), "uint8"), te.placeholder((500, 40), "int8"), te.placeholder((40,))
    r = te.reduce_axis((0, 500))
    sums = te.compute((9, 40), lambda i, j: te.sum(x[i, r].astype("int32") * w[r, j], axis=r))
    codes = te.compute((9, 40), lambda i, j: te.round(sums[i, j] * scale[j]).astype("int8"))
    reference = reference_for(task := Task(define([x, w, scale, codes], constants=[w, scale])))
    assert [(each.min(), each.max()) for each in map(reference.inputs.get, (0, 1))] == [(0, 255), (-128, 127)]
    assert len(np.unique(reference.outputs[3])) > 80
    assert (hard_cases(task, reference)["flat data"].inputs[0] == 255).all()
