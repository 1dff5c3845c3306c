import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from autosched.cli.main import main
from autosched.cli.peer import relative_error
from support.models import Net


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    net = Net()
    y = net.Relu(net.MatMul(net.input((1, 24), ["rows", 24]), net.normal(24, 24)))
    onnx.save(net.model(net.MatMul(y, net.normal(24, 8))), tmp_path / "net.onnx")
    monkeypatch.chdir(tmp_path)

    def run(line):
        try:
            status = main(line.split())
        except SystemExit as exit:
            status = exit.code
        return status, *capsys.readouterr()

    return run


def result(command, line):
    status, out, err = command(f"{line} --json")
    assert status == 0, err
    return json.loads(out)


def test_a_model_is_tuned_for_typical_sizes_which_later_commands_remember(command):
    pytest.importorskip("onnxruntime", reason="bench --against needs onnxruntime")
    tuned = result(command, "tune net.onnx --typical rows=2,40 --trials 6 --quiet")
    assert (tuned["untuned"], tuned["tuning"]["failures"]) == (0, {})
    assert all(row["latency_s"] for row in result(command, "tasks net.onnx")["tasks"])
    np.savez("inputs.npz", x0=np.ones((7, 24), np.float32))
    timed = result(command, "bench net.onnx --inputs inputs.npz --against onnxruntime")
    assert (timed["untuned"], len(timed["layers"])) == (0, 2)


def test_inputs_may_be_of_bfloat16_as_numpy_saves_them(command):
    net = Net()
    onnx.save(net.model(net.Relu(net.input(net.normal(4, 8).astype("bfloat16")))), "half.onnx")
    np.savez("half.npz", **net.feed)
    assert result(command, "bench half.onnx --inputs half.npz")["latency_s"] > 0


def test_a_model_is_tuned_listed_timed_and_its_records_distilled(command):
    pytest.importorskip("onnxruntime", reason="bench --against needs onnxruntime")
    model = "net.onnx --shape rows=8 --threads 1"
    listed = result(command, f"tasks {model}")
    assert [row["latency_s"] for row in listed["tasks"]] == [None, None]
    tuned = result(command, f"tune {model} --trials 6 --quiet")
    assert (tuned["records"], tuned["untuned"], tuned["tuning"]["trials"]) == ("net.autosched.json", 0, 6)
    assert tuned["before_s"] > 0 < tuned["after_s"]

    np.savez("x.npz", x0=np.ones((8, 24), np.float32))
    timed = result(command, f"bench {model} --against onnxruntime --inputs x.npz")
    assert [(row["desc"], row["count"]) for row in timed["layers"]] == [
        ("dense 24→24 ×8 +relu", 1),
        ("dense 24→8 ×8", 1),
    ]
    assert timed["untuned"] == 0 and timed["against"]["error"] < 1e-5

    manual = (Path(__file__).parents[2] / "docs/tuning.md").read_text(encoding="utf-8")
    for name, fields in {
        "tasks": {*listed, *listed["tasks"][0]},
        "tune": set(tuned),
        "bench": {*timed, *timed["layers"][0], *timed["against"]},
    }.items():
        assert set(re.findall(r"`(\w+)`", re.search(rf"^\| `{name}` \|(.*)", manual, re.MULTILINE)[1])) == fields

    assert result(command, "records best net.autosched.json -o best.json")["written"] == 2
    assert result(command, "records merge net.autosched.json best.json -o all.json")["written"] == 6
    for line in (f"tasks {model}", f"bench {model} --records best.json", "records show all.json"):
        status, out, _ = command(line)
        assert status == 0 and "dense 24→8 ×8" in out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("tune missing.onnx", "neither a file nor a built-in network"),
        ("tune net.onnx --time soon", "not a time"),
        ("tasks net.onnx --typical row=4", "The open ones are: 'rows'"),
        ("tasks net.onnx --shape rows=1 --shape rows=2", "one name twice"),
        ("tasks net.onnx --shape rows=1 --target vulkan", "vulkan"),
        ("bench net.onnx --shape rows=1 --records missing.json", "missing.json"),
        ("bench net.onnx --shape rows=1 --inputs missing.npz", "Cannot read the inputs"),
        ("bench net.onnx --shape rows=1 --inputs net.onnx", "not a file of NumPy arrays"),
    ],
)
def test_bad_input_exits_with_2_and_its_cause(command, line, message):
    status, out, err = command(line)
    assert (status, out) == (2, "")
    assert message in err


def test_as_a_module_it_imports_nothing_from_the_working_folder(tmp_path):
    (tmp_path / "numpy.py").write_text("raise SystemExit('the wrong numpy')")
    line = [sys.executable, "-m", "autosched", "records", "show", "missing.json"]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (done.returncode, "missing.json" in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize(
    ("got", "wanted", "error"),
    [
        ([1, 3.5], [1, 4], 0.125),
        ([np.nan, -np.inf, 0], [np.nan, -np.inf, 0], 0),
        ([np.nan, 1], [1, 1], np.inf),
        ([1, 1], [np.inf, 1], np.inf),
        ([1], [1, 1], np.inf),
    ],
)
def test_the_difference_from_a_peer_hides_no_nan(got, wanted, error):
    assert relative_error([np.array(got)], [np.array(wanted)]) == error


def test_precision_prints_its_error_beside_the_speed(command):
    net = Net()
    onnx.save(net.model(net.MatMul(net.input((8, 64)), net.normal(64, 16))), "wide.onnx")
    assert "precision" not in result(command, "bench wide.onnx")
    tuned = result(command, "tune wide.onnx --precision INT8 --trials 4 --quiet")["precision"]
    assert tuned["name"] == "int8" and 1e-3 < tuned["error"] < 0.05
    out = command("bench wide.onnx --precision int8")[1]
    assert f"In int8, against the model as given: the outputs differ by at most {tuned['error']:.1e}" in out
