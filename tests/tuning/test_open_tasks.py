import warnings
from pathlib import Path

import numpy as np
import pytest

import autosched
from autosched import AutoschedError, te


def dense(columns=24):
    rows, r = te.var("rows"), te.reduce_axis((0, 16))
    x, w = te.placeholder((rows, 16), name="x"), te.placeholder((16, columns), name="w")
    attrs = {"layout_free_placeholders": [w]}
    return [x, w, te.compute((rows, columns), lambda i, j: te.sum(x[i, r] * w[r, j], axis=r), "y", attrs=attrs)]


def mean(name="n"):
    x = te.placeholder((te.var(name),), name="x")
    r = te.reduce_axis((0, x.shape[0]))
    total = te.compute((), lambda: te.sum(x[r], axis=r))
    return [x, te.compute((), lambda: total / x.shape[0], "mean")]


def differences():
    x = te.placeholder((te.var("n"),), name="x")
    return [x, te.compute((x.shape[0] - 1,), lambda i: x[i + 1] - x[i], "y")]


def first(count):
    x = te.placeholder((te.var("n"),), name="x")
    return [x, te.compute((count,), lambda i: x[i] * 2, "y")]


def untuned(*arguments, **settings):
    with pytest.warns(UserWarning, match="no record"):
        return autosched.SearchTask(*arguments, **settings).compile()


def test_a_task_is_tuned_for_its_sizes_together_and_its_kernel_runs_any(tmp_path):
    log, rng = tmp_path / "log.json", np.random.default_rng(0)
    task = autosched.SearchTask(dense, typical={"rows": [3, 40]})
    summary = task.tune(autosched.TuningOptions(6, measure_callbacks=[autosched.RecordToFile(log)], verbose=0))
    assert (summary.trials, summary.failures) == (6, {})
    with warnings.catch_warnings(action="error"):  # The records remember the sizes.
        kernel = autosched.SearchTask(dense).compile(log)
    bound = kernel.bind(w=(w := rng.standard_normal((16, 24), np.float32)))
    for rows in (5, 0, 1, 1, 1, 997, 5, 5, 5):
        x, y = rng.standard_normal((rows, 16), np.float32), np.full((rows, 24), np.nan, np.float32)
        bound(x, y)
        np.testing.assert_allclose(y, x @ w, atol=1e-4)


def test_the_names_of_symbols_are_no_part_of_a_key_and_the_typical_sizes_are():
    keys = [
        autosched.SearchTask(mean, (name,), typical={name: n}).workload_key
        for name, n in (("a", 8), ("b", 8), ("a", 9))
    ]
    assert keys[0] == keys[1] != keys[2]


@pytest.mark.parametrize("length", [1, 31, 33, 4099, 3_000_001])
def test_a_sum_that_was_made_for_a_short_axis_stays_accurate_on_a_long_one(length):
    result = np.empty((), np.float32)
    untuned(mean, typical={"n": 20})(np.full(length, 0.1, np.float32), result)
    assert result == pytest.approx(0.1, rel=3e-6)


@pytest.mark.parametrize(
    ("workload", "arguments", "shapes", "message"),
    [
        (dense, (), [(5, 16), (16, 24), (6, 24)], r"y has the shape \[6, 24\].*rows=5 as in the array for x"),
        (dense, (), [(5, 17), (16, 24), (5, 24)], r"x must be float32\[rows, 16\]"),
        (differences, (), [(0,), (0,)], r"y has the shape \[0\].*n=0"),
        (first, (4,), [(3,), (4,)], r"cannot take x \[3\], y \[4\].*reaches 3"),
    ],
)
def test_shapes_that_do_not_fit_are_named(workload, arguments, shapes, message):
    with pytest.raises(AutoschedError, match=message):
        untuned(workload, arguments)(*(np.zeros(shape, np.float32) for shape in shapes))


def hidden():
    x, r = te.placeholder((4,)), te.reduce_axis((0, te.var("steps")))
    return [x, te.compute((4,), lambda i: te.sum(x[i], axis=r))]


@pytest.mark.parametrize(
    ("workload", "settings", "message"),
    [
        (dense, {"typical": {"row": 4}}, "The open ones are: 'rows'"),
        (dense, {"typical": {"rows": -1}}, "whole numbers"),
        (dense, {"typical": {"rows": [2.5]}}, "whole numbers"),
        (dense, {"typical": 4}, "must be a mapping"),
        (dense, {"typical": np.array([4, 8])}, "must be a mapping"),
        (differences, {"typical": {"n": 1}}, "y would be empty"),
        (hidden, {}, "could not read te.var.'steps'"),
    ],
)
def test_sizes_that_cannot_be_tuned_for_are_refused(workload, settings, message):
    with pytest.raises(AutoschedError, match=message):
        autosched.SearchTask(workload, **settings)


def test_the_arrays_to_measure_with_decide_the_size():
    task = autosched.SearchTask(dense, task_inputs={"x": np.ones((7, 16))})
    assert task.task.sizes == ((7,),)
    with pytest.warns(UserWarning, match="rows=7"):
        assert task.tune(autosched.TuningOptions(1, verbose=0)).failures == {}


def test_an_input_may_not_have_a_negative_extent_at_a_typical_size():
    def every_other():
        n = te.var("n")
        x, gaps = te.placeholder((n,), name="x"), te.placeholder((2 * n - 1,), name="gaps")
        return [x, gaps, te.compute((n,), lambda i: x[i] + gaps[2 * i], "y")]

    with pytest.raises(AutoschedError, match=r"gaps would have an extent of 2\*n - 1 = -1"):
        autosched.SearchTask(every_other, typical={"n": 0})


def test_the_sample_of_format_2_still_applies():
    """It was made by tuning `dense` for 3 and 40 rows."""
    path = Path(__file__).parents[1] / "records" / "samples" / "format-2.jsonl"
    task = autosched.SearchTask(dense, typical={"rows": [3, 40]})
    records = autosched.load_records(path)
    assert {inp.task.key for inp, _ in records} == {task.workload_key}
    assert all("registers" in str(inp.state) for inp, _ in records)
