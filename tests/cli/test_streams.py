import json
import os
import subprocess
import sys

import onnx
import pytest

import autosched
from autosched.cli.main import main
from support.models import Net
from support.released import SAMPLES, TARGET, released_model

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full and /dev/fd")

LOG = str(SAMPLES / "tuned.jsonl")


def shell(script, *words):
    """In `script`, "$@" is the command."""
    line = ["sh", "-c", script, "sh", sys.executable, "-m", "autosched", *map(str, words)]
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    return subprocess.run(line, capture_output=True, text=True, timeout=120, env=buffered)


@pytest.mark.parametrize("words", [["records", "show", LOG], ["records", "show", LOG, "--json"], ["--help"]])
def test_standard_output_on_a_full_disk_is_named_as_the_cause(words):
    done = shell('"$@" > /dev/full', *words)
    assert done.stderr == "autosched: error: Cannot write to standard output: No space left on device.\n"
    assert done.returncode == 2


@pytest.mark.parametrize("closed", [">&-", "<&- >&- 2>&-"])
def test_a_command_does_its_work_with_closed_streams(closed, tmp_path):
    done = shell(f'"$@" {closed}', "records", "merge", LOG, "-o", tmp_path / "all.json")
    assert (done.returncode, done.stderr) == (0, "")
    assert len(autosched.load_records(tmp_path / "all.json")) == len(autosched.load_records(LOG))


@pytest.mark.parametrize("redirection", ["2>&-", "2>/dev/full"])
def test_a_warning_that_cannot_be_shown_spoils_nothing(redirection, tmp_path):
    (tmp_path / "cut.json").write_bytes((SAMPLES / "tuned.jsonl").read_bytes()[:-50])
    done = shell(f'"$@" {redirection}', "records", "show", tmp_path / "cut.json", "--json")
    assert done.returncode == 0 and json.loads(done.stdout)["tasks"]


@pytest.fixture
def pipe():
    """Gives the name of a new pipe with the sample's records, as process substitution does."""
    writers = []

    def name():
        writers.append(subprocess.Popen(["cat", LOG], stdout=subprocess.PIPE))
        return f"/dev/fd/{writers[-1].stdout.fileno()}"

    yield name
    for each in writers:
        each.stdout.close()
        each.wait()


def test_records_are_read_from_standard_input(capsys):
    done = shell(f'cat "{LOG}" | "$@"', "records", "show", "/dev/stdin", "--json")
    assert main(["records", "show", LOG, "--json"]) == 0
    assert (done.stdout, done.stderr) == (capsys.readouterr().out, "")


@pytest.mark.filterwarnings("ignore:.*using records made for")
def test_a_pipe_serves_callers_that_read_their_records_several_times(pipe, tmp_path, capsys):
    model, _ = released_model()
    assert autosched.compile(model, target=TARGET, records=pipe(), strict=True).untuned == []
    elsewhere = "llvm -mtriple=x86_64-windows -mcpu=x86-64"  # whose number of cores comes from the records
    assert autosched.compile(model, target=elsewhere, records=pipe(), strict=True).untuned == []
    task = autosched.extract_tasks(model, target=elsewhere)[0][0]
    assert task.compile(pipe()).get_source() == task.compile(LOG).get_source()
    onnx.save(model, path := str(tmp_path / "model.onnx"))
    listings = []
    for records in (LOG, pipe()):
        assert main(["tasks", path, "--target", elsewhere, "--records", records, "--json"]) == 0
        listings.append(json.loads(capsys.readouterr().out) | {"records": None})
    assert listings[0] == listings[1]


def test_appending_to_a_pipe_is_refused_by_name(pipe):
    with pytest.raises(autosched.AutoschedError, match="a pipe"):
        autosched.RecordToFile(pipe())


@pytest.mark.parametrize("path", ["a\0b", "x" * 300], ids=["nul", "long"])
@pytest.mark.parametrize(
    "line",
    [
        *("tasks {}", "tasks m.onnx --records {}", "tune m.onnx --records {}", "bench m.onnx --inputs {}"),
        *("records show {}", "report {}", f"records import {LOG} --workloads {{}} -o new.json"),
        f"records import {LOG} -o {{}}",
    ],
    ids=lambda line: line.replace(LOG, "log"),
)
def test_every_command_explains_an_impossible_path(line, path, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    net = Net()
    onnx.save(net.model(net.Relu(net.input((4,)))), "m.onnx")
    assert main([word.format(path) for word in line.split()]) == 2
    assert ("NUL" if "\0" in path else path) in capsys.readouterr().err
    assert os.listdir() == ["m.onnx"]
