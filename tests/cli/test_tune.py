"""What `tune` runs the network on, how long it takes, and what it says of the result."""

import io
import itertools
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

import autosched
from autosched.cli.main import main
from autosched.compiler import pipeline
from autosched.compiler.network import Network
from autosched.measure import serial
from autosched.records.record import MeasureInput, MeasureResult
from autosched.runtime import timings
from autosched.search.policy import default as defaults
from autosched.search.policy.default import default_schedule
from autosched.search.policy.evolution import Evolution
from support.clock import Clock
from support.models import Net, parsed, table_of_years
from support.records import write

YEARS = np.int64([2003, 2010, 2024, 2000])


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    onnx.save(table_of_years(), "years.onnx")
    save_dense(24)

    def run(line):
        return main([*line.split(), "--threads", "1"]), *capsys.readouterr()

    return run


def save_dense(rows):
    net = Net()
    onnx.save(net.model(net.MatMul(net.input((rows, 24)), net.normal(24, 24))), "dense.onnx")


@pytest.mark.parametrize("line", ["tune years.onnx --trials 2", "bench years.onnx"])
def test_a_model_for_which_no_made_up_input_is_valid_gets_its_summary(command, line):
    status, out, err = command(line)
    assert status == 0 and "atency of years.onnx" in out, err


def test_a_model_that_takes_its_sizes_from_its_inputs_asks_for_real_ones(command):
    onnx.save(parsed("float[6] x, int64[2] parts", "a, b", "a, b = Split(x, parts)"), "split.onnx")
    status, _, err = command("bench split.onnx")
    assert status == 2 and "--inputs" in err and "do not make up 6" in err


def test_a_sequence_is_compared_tensor_by_tensor(command):
    pytest.importorskip("onnxruntime", reason="--against needs onnxruntime")
    nodes = "parts = Constant<value = int64[2] {2, 3}>() y = SplitToSequence(x, parts)"
    onnx.save(parsed("float[5] x", "seq(float) y", nodes), "split.onnx")
    status, out, _ = command("bench split.onnx --against onnxruntime")
    assert status == 0 and "differ by at most 0.0e+00" in out


@pytest.mark.long
def test_onnxruntime_is_timed_on_the_given_inputs_and_left_out_if_it_refuses_made_up_ones(command):
    pytest.importorskip("onnxruntime", reason="--against needs onnxruntime")
    line = "tune years.onnx --trials 0 --against onnxruntime"
    status, out, err = command(f"{line} --json")
    assert (status, json.loads(out)["against"]) == (0, None) and "give --inputs" in err
    np.savez("x.npz", x0=YEARS)
    status, out, _ = command(f"{line} --inputs x.npz")
    assert status == 0 and "its speed before tuning" in out and "differ by at most 0.0e+00" in out


@pytest.mark.long
def test_on_a_device_too_the_inputs_are_checked_first_and_the_summary_is_measured(command):
    pytest.importorskip("ziglang", reason="it links a device's programs")
    np.savez("x.npz", x0=YEARS - 100)
    status, _, err = command("tune years.onnx --trials 2 --device local --inputs x.npz")
    assert status == 2 and "x.npz does not fit" in err and "Tuning" not in err
    status, out, err = command("tune years.onnx --trials 2 --device local")
    assert status == 0 and "Nothing changed" in out, err
    record_another_schedule()
    status, out, err = command("tune dense.onnx --trials 0 --device local --json")
    assert json.loads(out)["change"] in ("faster", "slower", "noise"), err


def saved(save, *arrays, **named):
    save(file := io.BytesIO(), *arrays, **named)
    return file.getvalue()


def zipped(file, name, data):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(name, data)


def with_broken_compression():
    data = bytearray(saved(np.savez_compressed, x0=YEARS))
    data[data.index(b"x0.npy") + 26] = 0xFF  # after the name and its extra field: a block of no known type
    return bytes(data)


BAD_INPUTS = {
    "empty": (b"", "is empty"),
    "cut": (saved(np.savez, x0=YEARS)[:-30], "damaged or cut short"),
    "compression": (with_broken_compression(), "damaged or cut short"),
    "header": (saved(zipped, "x0.npy", saved(np.save, YEARS).replace(b"}", b"(")), "damaged or cut short"),
    "npy": (saved(np.save, YEARS), "one array without a name"),
    "pickle": (pickle.dumps({"x0": YEARS}), "is a pickle"),
    "objects": (saved(np.savez, {"x0": YEARS}), "pickled objects"),
    "archive": (saved(zipped, "model/data.pkl", "weights"), "it holds 'model/data.pkl'"),
    "no arrays": (saved(np.savez), "takes 'x0' int64[4], but was given []"),
    "name": (saved(np.savez, YEARS), "takes 'x0' int64[4], but was given ['arr_0']"),
    "dtype": (saved(np.savez, x0=YEARS.astype(float)), "must be int64, not float64"),
    "shape": (saved(np.savez, x0=YEARS[:3]), "not compiled for 'x0' int64[3]"),
    "index": (saved(np.savez, x0=YEARS - 100), "out of range"),
}


@pytest.mark.parametrize("name", ["tune --trials 1", "bench"])
@pytest.mark.parametrize("fault", BAD_INPUTS)
def test_bad_inputs_are_refused_with_the_file_and_the_cause_before_any_tuning(command, name, fault):
    data, cause = BAD_INPUTS[fault]
    Path("x.npz").write_bytes(data)
    status, out, err = command(f"{name} years.onnx --inputs x.npz")
    assert (status, out) == (2, "")
    assert "error: x.npz" in err and cause in err and "Tuning" not in err


def record_another_schedule():
    [task], _ = autosched.extract_tasks("dense.onnx", target="llvm -num-cores=1")
    default, *others = autosched.SketchPolicy(task, autosched.RandomModel(seed=0), seed=0).propose(8)
    assert default == default_schedule(task.task, task.target.hardware, task.weight_bytes)
    other = next(each for each in others if str(each) != str(default))
    write(Path("dense.autosched.json"), [(MeasureInput(task.task, task.target.hardware, other), MeasureResult((1.0,)))])


def script_turns(monkeypatch, seconds):
    seconds = itertools.cycle(seconds)
    monkeypatch.setattr(timings, "time_calls", lambda *_: timings.Timings((next(seconds),)))


def test_when_no_schedule_changed_noise_is_not_called_a_change_and_no_estimate_follows(command, monkeypatch):
    script_turns(monkeypatch, [3.0, 4.0])
    status, out, err = command("tune dense.onnx --trials 1")
    assert status == 0 and "Nothing changed" in out and "as fast" not in out
    assert "Measured latency" in out and "Estimated latency" not in err
    result = json.loads(command("tune dense.onnx --trials 0 --json")[1])
    assert result["before_s"] == result["after_s"]


@pytest.mark.parametrize(
    ("turns", "said"),
    [
        pytest.param([3, 4, 3, 2, 3, 5], "within the noise", id="scattered"),
        pytest.param([3, 3.03], "within the noise", id="tiny"),
        pytest.param([3, 2, 6, 4.1, 6, 3.9], "(1.50x as fast)", id="faster on a machine that changes its speed"),
        pytest.param([3, 4], "(0.75x as fast)", id="slower"),
    ],
)
def test_a_change_is_stated_only_if_it_stands_out_from_the_noise(command, monkeypatch, turns, said):
    record_another_schedule()
    script_turns(monkeypatch, turns)
    out = command("tune dense.onnx --trials 0")[1]
    assert said in out and ("Nothing changed" in out) != ("as fast" in out)


def test_the_time_limit_includes_reading_compiling_and_timing(command, monkeypatch):
    clock = Clock(monkeypatch)
    clock.charge(autosched, "extract_tasks", 1000)
    clock.charge(pipeline, "compile_plans", 2000)
    clock.charge(serial, "_job", 300)  # each trial, and each loading of the best one
    clock.charge(Network, "run", 50)
    result = json.loads(command("tune dense.onnx --time 10000 --json")[1])
    assert 7500 <= clock.spent <= 10_000
    assert result["tuning"]["trials"] >= 4 and result["after_s"] > 0


def test_each_default_schedule_is_searched_for_once(command, monkeypatch):
    (clock := Clock(monkeypatch)).charge(defaults, "successive_halving", 1)
    result = json.loads(command("tune dense.onnx --trials 1 --json")[1])
    assert result["after_s"] > 0 and clock.spent == len(result["tuning"]["tasks"])


def test_a_limit_too_short_for_the_default_schedules_holds_and_no_latency_is_claimed(command, monkeypatch):
    (clock := Clock(monkeypatch)).charge(Evolution, "rated", 2500)
    status, out, _ = command("tune dense.onnx --time 10000")
    assert (status, clock.spent) == (0, 10_000)
    assert "too short" in out and "latency" not in out
