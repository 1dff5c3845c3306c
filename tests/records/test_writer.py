import subprocess
import sys
import tarfile
import textwrap
from pathlib import Path

import pytest

from autosched import AutoschedError, RecordToFile, load_records, save_records
from autosched.records.errors import RecordWarning
from support.records import essence, product, record, write

pytestmark = pytest.mark.filterwarnings("error")

A, B = product(), product(8, 8, 8)


def start(script, *args):
    prelude = "import sys, autosched\nfrom support.records import *\n"
    command = [sys.executable, "-c", prelude + textwrap.dedent(script), *map(str, args)]
    return subprocess.Popen(command, cwd=Path(__file__).parents[1], stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def add(writer, pair):
    writer.callback(None, [pair[0]], [pair[1]])
    return pair


def test_a_definition_is_written_once(tmp_path):
    writer = RecordToFile(tmp_path / "r.json")
    records = [add(writer, record(task, 0.001 * n)) for n, task in enumerate([A, B, A, B, A], 1)]
    assert essence(load_records(tmp_path / "r.json")) == essence(records)
    assert (tmp_path / "r.json").read_text().count("\n") == 2 + 1 + 5


@pytest.mark.parametrize("zeros", [4, 4096, 100_000])
def test_a_file_that_a_power_cut_filled_with_zeros_takes_new_records(tmp_path, zeros):
    (path := tmp_path / "r.json").write_bytes(bytes(zeros))
    records = [add(RecordToFile(path), record(A, 0.001 * n)) for n in (1, 2)]
    assert essence(load_records(path)) == essence(records)


@pytest.mark.parametrize("earlier", [0, 1000])
def test_a_file_that_a_newer_format_has_written_to_is_refused_before_any_tuning(tmp_path, earlier):
    path = write(tmp_path / "r.json", [record(A, 0.001)] * earlier)
    path.write_bytes(path.read_bytes() + b'{"autosched":3,"task":"new"}\n')
    with pytest.raises(AutoschedError, match="format 3"):
        RecordToFile(path)


def test_appending_after_a_cut_line_loses_only_that_line(tmp_path):
    path = write(tmp_path / "r.json", [first := record(A, 0.001), record(A, 0.002)])
    path.write_bytes(path.read_bytes()[:-20])
    write(path, [last := record(A, 0.003)])
    with pytest.warns(RecordWarning, match="skipped line 4 "):
        assert essence(load_records(path)) == essence([first, last])


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-8-sig"])
def test_appending_keeps_the_encoding_that_an_editor_chose(tmp_path, encoding):
    path = write(tmp_path / "r.json", [first := record(A, 0.001)])
    path.write_bytes(path.read_text().strip().encode(encoding))
    write(path, [last := record(B, 0.003)])
    assert essence(load_records(path)) == essence([first, last])


def test_a_file_that_is_replaced_in_mid_run_gets_the_definitions_again(tmp_path):
    writer = RecordToFile(path := tmp_path / "r.json")
    add(writer, record(A, 0.001))
    path.unlink()
    write(path, others := [record(B, 0.001 * n) for n in range(1, 9)])
    last = add(writer, record(A, 0.002))
    assert essence(load_records(path)) == essence([*others, last])


def test_a_change_of_folder_does_not_move_the_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    writer = RecordToFile("r.json")
    monkeypatch.chdir(tmp_path.parent)
    add(writer, record(A, 0.001))
    assert len(load_records(tmp_path / "r.json")) == 1


@pytest.mark.parametrize("name", ["no/such/folder.json", "."])
def test_an_unwritable_path_is_refused_at_once(tmp_path, name):
    with pytest.raises(AutoschedError, match="cannot write records to"):
        RecordToFile(tmp_path / name)


def test_another_kind_of_file_is_left_untouched(tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(b"\x08\x09\x12\x07pytorch")
    with pytest.raises(AutoschedError, match="not a record file"):
        RecordToFile(path)
    assert path.read_bytes() == b"\x08\x09\x12\x07pytorch"


@pytest.mark.parametrize("kind", ["settings", "script", "archive"])
def test_a_file_that_only_mentions_or_contains_records_takes_no_more(tmp_path, kind):
    log, path = write(tmp_path / "r.json", [record(A, 0.001)] * 9), tmp_path / "other"
    path.write_text('{"autosched": "0.1.0"}' if kind == "settings" else 'import json\nline = {"autosched": 1}\n')
    if kind == "archive":
        with tarfile.open(path, "w") as archive:
            archive.add(log, "r.json")
    before = path.read_bytes()
    with pytest.raises(AutoschedError, match="not a record file"):
        write(path, [record(A, 0.002)])
    assert path.read_bytes() == before


def test_a_file_whose_start_was_cut_off_or_given_a_title_takes_more(tmp_path):
    whole = write(path := tmp_path / "r.json", [record(A, 0.001)]).read_bytes()
    for content in (whole[100:], b"Tuning of Tuesday\n" + whole, whole[:14]):
        path.write_bytes(content)
        write(path, [last := record(B, 0.002)])
        with pytest.warns(RecordWarning):
            assert essence(load_records(path))[-1:] == essence([last])


def test_inputs_and_results_must_pair_up(tmp_path):
    with pytest.raises(AutoschedError, match="1 inputs but 0 results"):
        save_records(tmp_path / "r.json", [record(A, 0.001)[0]], [])


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no limit on a process's file sizes")
def test_a_disk_that_fills_in_mid_line_gives_an_error_and_leaves_whole_records(tmp_path):
    script = """
        import resource
        writer, (inp, res) = autosched.RecordToFile(sys.argv[1]), record(product(), 0.001)
        resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))
        for count in range(1000):
            try:
                writer.callback(None, [inp], [res])
            except autosched.AutoschedError as error:
                print(count, error)
                break
    """
    count, message = start(script, tmp_path / "r.json").communicate()[0].decode().split(" ", 1)
    assert "cannot write records" in message
    assert len(load_records(tmp_path / "r.json")) == int(count) > 5


def test_two_processes_append_to_one_file_without_harm(tmp_path):
    script = """
        writer, task = autosched.RecordToFile(sys.argv[1]), product(int(sys.argv[2]))
        print(flush=True)
        sys.stdin.read()
        for n in range(1, 301):
            inp, res = record(task, 0.001 * n)
            writer.callback(None, [inp], [res])
    """
    writers = [start(script, tmp_path / "r.json", rows) for rows in (5, 6)]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.close()
    for writer in writers:
        with writer:
            assert writer.wait() == 0
    records = load_records(tmp_path / "r.json")
    for rows in (5, 6):
        times = [res.seconds for inp, res in records if inp.task == product(rows)]
        assert times == [0.001 * n for n in range(1, 301)]
