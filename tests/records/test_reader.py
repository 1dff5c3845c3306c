import gc
import gzip
import json
import random
import re
import warnings
from pathlib import Path

import pytest

from autosched import AutoschedError, load_best_record, load_records
from autosched.records import text
from autosched.records.errors import RecordWarning
from autosched.records.record import ErrorNo
from autosched.schedule.schedule import Schedule
from support.records import essence, product, record, write
from support.released import SAMPLES

pytestmark = pytest.mark.filterwarnings("error")

A, B = product(), product(8, 8, 8)
RECORDS = [record(A, 0.003), record(A, None), record(B, 0.002), record(A, 0.001)]


@pytest.fixture
def clean(tmp_path):
    return write(tmp_path / "clean.json", RECORDS)


def quietly(path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RecordWarning)
        return load_records(path)


def test_reading_leaves_the_garbage_collector_as_it_was(clean):
    clean.with_name("other.json").write_text("something else")
    with pytest.raises(AutoschedError):
        load_records(clean.with_name("other.json"))
    assert gc.isenabled()
    gc.disable()
    try:
        assert load_records(clean) and not gc.isenabled()
    finally:
        gc.enable()


def test_a_file_alone_gives_back_tasks_schedules_and_causes(clean):
    loaded = load_records(clean)
    assert essence(loaded) == essence(RECORDS)
    assert loaded[0][0].task.workload_key == A.key
    assert str(loaded[0][0].state) == str(RECORDS[0][0].state)
    assert (loaded[1][1].error_no, loaded[1][1].error_msg) == (4, "the runner died of SIGSEGV")


def test_every_line_is_strict_json_with_a_version(clean):
    lines = [json.loads(line, parse_constant=pytest.fail) for line in clean.read_text().splitlines()]
    assert [line["autosched"] for line in lines] == [1] * 7


def test_a_file_cut_at_any_byte_keeps_its_whole_lines_even_with_another_glued_on(clean, tmp_path):
    data, other = clean.read_bytes(), [record(B, 0.009)]
    tail, cut = write(tmp_path / "tail.json", other).read_bytes(), tmp_path / "cut.json"
    ends = [data.index(line) + len(line) for line in data.splitlines() if b'"schedule"' in line]
    for size in [*range(40), *range(40, len(data) - 600, 23), *range(len(data) - 600, len(data))]:
        whole = RECORDS[: sum(end <= size for end in ends)]
        cut.write_bytes(data[:size])
        assert essence(quietly(cut)) == essence(whole), size
        cut.write_bytes(data[:size] + tail)
        assert essence(quietly(cut)) == essence(whole + other), size


def test_skipped_lines_are_reported_by_number(clean):
    lines = clean.read_text().splitlines()
    lines[2] = lines[2][:-9]
    lines[5:5] = ["what is this", '{"autosched":1}']
    clean.write_text("\n".join(lines))
    with pytest.warns(RecordWarning, match=r"lines 3, 6 \(cut short or not JSON\); line 7 \(not a record\)"):
        assert essence(load_records(clean)) == essence(RECORDS[1:])


def pretty(content, **options):
    return "\n".join(json.dumps(json.loads(line), **options) for line in content.splitlines())


AS_SAVED = {
    "bom": lambda content: content.encode("utf-8-sig"),
    "two files with boms": lambda content: content.replace("\n", "\n\ufeff", 3).encode("utf-8-sig"),
    "crlf": lambda content: content.replace("\n", "\r\n").encode(),
    "cr": lambda content: content.replace("\n", "\r").encode(),
    "blank lines": lambda content: ("\n" + content.replace("\n", "\n \t\n")).encode(),
    "comments": lambda content: ("# über\n" + content.replace("\n", "  # good\n  # {\n")).encode("latin-1"),
    "no last newline": lambda content: content.strip().encode(),
    "utf-16": lambda content: content.encode("utf-16"),
    "utf-16 big-endian without bom": lambda content: content.encode("utf-16-be"),
    "utf-32": lambda content: content.encode("utf-32"),
    "pretty": lambda content: pretty(content, indent=2).encode(),
    "pretty without indentation": lambda content: pretty(content, indent=0).encode(),
    "sorted keys": lambda content: pretty(content, sort_keys=True).encode(),
    "one array": lambda content: json.dumps(list(map(json.loads, content.splitlines())), indent=4).encode(),
    "zeros after a power cut": lambda content: content.encode() + bytes(4096),
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_file_saved_by_an_editor_reads_like_the_clean_one(clean, form):
    clean.write_bytes(AS_SAVED[form](clean.read_text()))
    assert essence(load_records(clean)) == essence(RECORDS)


def test_definitions_may_follow_their_records(clean):
    clean.write_text("\n".join(reversed(clean.read_text().splitlines())))
    assert essence(load_records(clean)) == essence(RECORDS[::-1])


def test_records_whose_definition_was_filtered_out_are_reported(clean):
    clean.write_text(clean.read_text().split("\n", 1)[1])
    with pytest.warns(RecordWarning, match="lines 2, 3, 6 .the line that defines its task or machine is missing"):
        assert essence(load_records(clean)) == essence(RECORDS[2:3])


@pytest.mark.parametrize("costs", ["[]", "[0]", "[-1]", "[NaN]", "[1,NaN]", "[Infinity]", '"12"', "null", "[[1]]"])
def test_a_success_with_impossible_costs_cannot_become_the_best(clean, costs):
    clean.write_text(clean.read_text().replace("[0.003,0.003]", costs))
    with pytest.warns(RecordWarning, match="line 3"):
        assert load_best_record(clean)[1].seconds == 0.001


@pytest.mark.parametrize("time", ["NaN", "Infinity"])
def test_a_record_without_a_time_cannot_pass_for_the_latest(clean, time):
    clean.write_text(re.sub(r'"timestamp":[0-9.]+', f'"timestamp":{time}', clean.read_text(), count=1))
    with pytest.warns(RecordWarning, match="line 3"):
        assert essence(load_records(clean)) == essence(RECORDS[1:])


def test_a_newer_format_is_refused_by_name(clean):
    clean.write_text(clean.read_text() + '{"autosched":3,"anything":[]}\n')
    with pytest.raises(AutoschedError, match=r"line 8, is in record format 3.*Upgrade"):
        load_records(clean)


def test_a_log_of_tvm_is_explained(tmp_path):
    path = tmp_path / "tvm.json"
    path.write_text('{"i": [["[\\"f\\"]", "llvm"], [[], []]], "r": [[0.1], 0, 1, 1], "v": "v0.6"}\n' * 12)
    with pytest.warns(RecordWarning, match="all 12 lines are from TVM.*records import"):
        assert load_records(path) == []


@pytest.mark.parametrize(
    "content", [gzip.compress(b'{"autosched":1}' * 99, mtime=0), b"\x08\x09\x12\x07pytorch", b'{"a": 1}']
)
def test_another_kind_of_file_is_refused(tmp_path, content):
    (tmp_path / "other").write_bytes(content)
    with pytest.raises(AutoschedError, match="is not a record file"):
        load_records(tmp_path / "other")


AUTOTVM = (
    '{"input": ["llvm -keys=cpu", "dense_pack.x86", [["TENSOR", [1, 512], "float32"]], {}], "config": {"index": 7, '
    '"code_hash": null, "entity": [["tile_x", "sp", [-1, 8]]]}, "result": [[0.001], 0, 1.5, 1.6e9], "version": 0.2}\n'
)
OLD_AUTOTVM = '{"i": ["llvm", "topi_nn_dense", [], {}, ["dense"], {"i": 7, "e": []}], "r": [[0.1], 0, 1, 1], "v": 0.1}'


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (AUTOTVM.encode(), "AutoTVM"),
        (f"# from the old server\n{AUTOTVM}".encode("utf-16"), "AutoTVM"),
        (OLD_AUTOTVM.encode(), "AutoTVM"),
        (b'[0,[[[["GetBlock",[],["C","main"],["b0"]]],[]],[0.001],{"kind":"llvm"},[]]]', "MetaSchedule"),
        (gzip.compress(b'{"autosched":1}', mtime=0), "gzip"),
        (b"\x08\x09\x12\x07pytorch", "ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ((SAMPLES / "tuned.network").read_bytes(), "saved network"),
        ((SAMPLES / "tuned.model").read_bytes(), "cost model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_of_a_known_kind_is_named(tmp_path, content, kind):
    (tmp_path / "other").write_bytes(content)
    with pytest.raises(AutoschedError, match=f"is not a record file: it (is|seems).*{kind}"):
        load_records(tmp_path / "other")


@pytest.mark.parametrize(("name", "cause"), [("absent", "does not exist"), (".", "cannot read")])
def test_a_path_that_is_no_file_is_an_error(tmp_path, name, cause):
    with pytest.raises(AutoschedError, match=cause):
        load_records(tmp_path / name)


def test_an_endless_line_and_an_endless_nesting_cost_their_lines(clean, monkeypatch):
    monkeypatch.setattr(text, "MAX_LINE_LENGTH", 50_000)
    clean.write_text(clean.read_text() + "x" * 120_000 + "\n" + '{"a":' * 5000 + "\n")
    with pytest.warns(RecordWarning, match=r"line 8 \(longer than 50,000 characters\); line 9 "):
        assert len(load_records(clean)) == 4


def test_of_a_hundred_thousand_records_only_the_best_schedule_is_parsed(clean, monkeypatch):
    lines = clean.read_text().splitlines(keepends=True)
    clean.write_text("".join(lines) + lines[2] * 100_000)
    parsed, parse = [], Schedule.from_json
    monkeypatch.setattr(Schedule, "from_json", lambda *args: parsed.append(args) or parse(*args))
    assert load_best_record(clean)[1].seconds == 0.001
    assert len(parsed) == 1


def test_random_damage_gives_nothing_worse_than_an_autosched_error(clean):
    data, rng, survivors = clean.read_bytes(), random.Random(0), 0
    pieces = [b"", b"null", b"[]", b"{}", b"-1", b"1e999", b'"x"', b"\n", b"\xff", b"true", b"9" * 5000, b"0.5"]
    for _ in range(600):
        start = rng.randrange(len(data))
        start = data.find(b":", start) + 1 if rng.random() < 0.6 else start
        end = data.find(b",", start) if rng.random() < 0.7 else start + 1
        clean.write_bytes(data[:start] + rng.choice(pieces) + data[end:])
        try:
            for inp, _ in quietly(clean):
                str(inp.state)
                survivors += 1
        except AutoschedError:
            pass
    assert survivors > 600


def test_the_sample_of_format_1_still_loads():
    records = load_records(Path(__file__).parent / "samples" / "format-1.jsonl")
    assert {inp.task.key for inp, _ in records} == {product(32, 48, 16).key}
    assert [res.error_no for _, res in records] == [ErrorNo.NO_ERROR] * 3 + [ErrorNo.RUNTIME]
    assert all("for " in str(inp.state) for inp, _ in records)
