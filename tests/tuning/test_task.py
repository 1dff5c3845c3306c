import numpy as np
import pytest

import autosched
from autosched import AutoschedError, SearchTask, register_workload, te


@register_workload
def scaled(rows, columns=8):
    x, scale = te.placeholder((rows, columns), name="x"), te.placeholder((columns,), name="scale")
    return [x, scale, te.compute((rows, columns), lambda i, j: x[i, j] * scale[j], name="y")]


def test_a_function_its_name_and_a_lambda_give_one_task():
    tasks = [SearchTask(scaled, (4,)), SearchTask("scaled", [4, 8]), SearchTask(func=lambda: scaled(4))]
    assert len({task.workload_key for task in tasks}) == 1
    assert tasks[0].workload_key != SearchTask(scaled, (5,)).workload_key
    assert (tasks[0].desc, tasks[0].compute_dag.flop_ct) == ("scaled(4)", 32)


def test_a_workload_can_be_registered_under_another_name():
    assert register_workload("other")(scaled) is scaled
    assert SearchTask("other", (4,)).workload_key == SearchTask(scaled, (4,)).workload_key


def test_task_inputs_are_copied_in_the_placeholders_type():
    given = np.arange(8.0)
    inputs = SearchTask(scaled, (4,), task_inputs={"scale": given}).task.inputs
    given[:] = 0
    assert (list(inputs), inputs[1].dtype, inputs[1].tolist()) == ([1], np.float32, list(range(8)))


def test_hardware_params_override_the_target():
    task = SearchTask(scaled, (4,), target="llvm -num-cores=8", hardware_params=autosched.HardwareParams(num_cores=3))
    assert task.target.hardware.num_cores == 3


def test_without_a_record_compiling_warns_and_applying_the_best_is_an_error(tmp_path):
    task, out = SearchTask(scaled, (4,)), np.empty((4, 8), np.float32)
    (tmp_path / "empty.json").touch()
    with pytest.warns(UserWarning, match="no record of the task 'scaled.4.', so it gets the default schedule"):
        kernel = task.compile(tmp_path / "empty.json")
    kernel(np.full((4, 8), 2, np.float32), np.arange(8, dtype=np.float32), out)
    assert out[3].tolist() == list(range(0, 16, 2))
    with pytest.raises(AutoschedError, match="no usable record"):
        task.apply_best(tmp_path / "empty.json")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: SearchTask("absent"), "register_workload"),
        (lambda: SearchTask(scaled(4)), "must be a function"),
        (lambda: SearchTask(scaled, 4), r"such as \(4,\)"),
        (lambda: SearchTask(scaled, (1, 2, 3)), "does not fit scaled"),
        (lambda: SearchTask(lambda: None), "list of its placeholders"),
        (lambda: SearchTask(scaled, (4,), target="vulkan"), "llvm"),
        (lambda: SearchTask(scaled, (4,), task_inputs={"y": 0}), "the placeholders are x, scale"),
        (lambda: SearchTask(scaled, (4,), task_inputs={"scale": np.zeros(7)}), r"float32\[8\]"),
    ],
)
def test_a_wrong_argument_is_named(call, cause):
    with pytest.raises(AutoschedError, match=cause):
        call()
