import json
import os
import shutil
import subprocess
import sys
import warnings

import numpy as np
import onnx
import pytest

import autosched
from autosched.cli.main import main
from autosched.compiler import cache, cache_entry, pipeline
from support.models import Net

pytestmark = pytest.mark.filterwarnings("ignore::autosched.records.errors.RecordWarning")
X = {"x0": np.ones((2, 4), "float32")}
posix = pytest.mark.skipif(os.name != "posix", reason="needs owners and modes")


def model(weight=1, rows=2):
    net = Net()
    return net.model(net.MatMul(net.input((2, 4), [rows, 4]), np.full((4, 3), weight, "float32")))


@pytest.fixture(autouse=True)
def compiled(tmp_path, monkeypatch):
    """Has an item for each time that the compiler ran."""
    monkeypatch.setenv("AUTOSCHED_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("AUTOSCHED_CACHE_GIB")
    monkeypatch.chdir(tmp_path)
    runs, real = [], pipeline.compile_plans
    monkeypatch.setattr(pipeline, "compile_plans", lambda *args: runs.append(1) or real(*args))
    onnx.save(model(), "model.onnx")
    return runs


def result(source, **settings):
    return autosched.compile(source, **settings).run(X)[0][0, 0]


def test_a_model_is_known_by_its_contents_and_gives_the_same_warning_again(compiled):
    shutil.copy("model.onnx", "copy.onnx")
    for source in ("model.onnx", "copy.onnx", model(), model(), model().SerializeToString()):
        with pytest.warns(UserWarning, match="no record"):
            assert result(source) == 4
    assert len(compiled) == 3
    before = os.stat("model.onnx")
    onnx.save(model(2), "model.onnx")
    os.utime("model.onnx", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert result("model.onnx") == result(model(2)) == 8


def test_weights_in_another_file_count(compiled):
    for weight in (1, 1, 2):
        onnx.save(model(weight), "model.onnx", save_as_external_data=True, size_threshold=0, location="w")
        assert result("model.onnx") == 4 * weight
        os.remove("w")
    assert len(compiled) == 2
    with pytest.raises(autosched.AutoschedError, match="missing"):
        result("model.onnx")


def test_every_setting_and_the_code_count(compiled, monkeypatch):
    source, weights = model(rows="n"), np.ones((4, 3), "float32")
    settings = [
        {}, {"exact": True}, {"precision": "int8"}, {"typical": {"n": 3}}, {"shapes": {"n": 2}},
        {"params": {"w0": weights}}, {"params": {"w0": 2 * weights}}, {"target": "llvm -num-cores=7"},
    ]  # fmt: skip
    for each in settings * 2:
        autosched.compile(source, **each)
    assert len(compiled) == len(settings)
    with pytest.raises(autosched.AutoschedError, match="no record"):
        autosched.compile(source, strict=True)
    monkeypatch.setattr("autosched.compiler.cache_key._code", lambda: b"another")
    autosched.compile(source)
    assert len(compiled) == len(settings) + 2


def test_new_records_count_also_in_a_block(compiled):
    log = autosched.RecordToFile("records.json")
    empty = autosched.ApplyHistoryBest("records.json")
    assert autosched.compile("model.onnx", records="records.json").untuned
    options = autosched.TuningOptions(1, verbose=0, measure_callbacks=[log])
    autosched.TaskScheduler(*autosched.extract_tasks("model.onnx")).tune(options)
    for _ in range(2):
        assert not autosched.compile("model.onnx", records="records.json").untuned
        with empty:
            assert autosched.compile("model.onnx").untuned
        with autosched.ApplyHistoryBest("records.json"):
            assert not autosched.compile("model.onnx").untuned
    assert len(compiled) == 4


def test_a_damaged_entry_or_anothers_is_replaced(compiled):
    result(model(2))
    [other] = cache.entries()
    result("model.onnx")
    [path] = cache.entries().keys() - {other}
    whole = path.read_bytes()
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in (20, len(whole) // 2, len(whole) - 9)]
    for count, damaged in enumerate([b"", whole[:-5], other.read_bytes(), *flipped], 3):
        path.write_bytes(damaged)
        assert result("model.onnx") == result("model.onnx") == 4 and len(compiled) == count


@posix
def test_entries_are_private_and_one_that_others_could_write_is_not_run(compiled):
    result("model.onnx")
    [path] = cache.entries()
    assert (path.parent.stat().st_mode & 0o777, path.stat().st_mode & 0o777) == (0o700, 0o600)
    path.chmod(0o666)
    result("model.onnx")
    assert len(compiled) == 2


def test_without_a_folder_compiling_still_works_and_false_needs_none(monkeypatch):
    monkeypatch.setenv("AUTOSCHED_CACHE_DIR", "model.onnx/cache")
    with pytest.warns(cache.CacheWarning, match="AUTOSCHED_CACHE_DIR"):
        assert result("model.onnx") == 4
    with warnings.catch_warnings(action="error", category=cache.CacheWarning):
        assert result("model.onnx", cache=False) == 4


def test_the_least_recently_used_and_abandoned_drafts_make_room(compiled, monkeypatch):
    result(model(1))
    [(first, status)] = cache.entries().items()
    monkeypatch.setenv("AUTOSCHED_CACHE_GIB", str(2.5 * status.st_size / 2**30))
    result(model(2))
    (draft := first.with_suffix(".x1.part")).touch()
    for path in cache.entries():
        os.utime(path, (1, 1))
    for weight in (1, 3, 1):
        result(model(weight))
    assert len(compiled) == 3 and len(cache.entries()) == 2 and not draft.exists()


def test_a_large_network_is_written_while_it_runs_and_is_found_at_once(compiled, monkeypatch):
    monkeypatch.setattr(cache_entry, "_LARGE_NETWORK_BYTES", 0)
    assert result("model.onnx") == result("model.onnx") == 4 and len(compiled) == 1


def test_processes_share_it_and_a_hit_imports_no_compiler():
    script = "import autosched, sys; autosched.compile('model.onnx'); print('onnx' in sys.modules)"
    command = [sys.executable, "-W", "ignore", "-c", script]
    racing = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [each.wait() for each in racing] == [0, 0] and len(cache.entries()) == 1
    assert subprocess.run(command, capture_output=True, text=True).stdout == "False\n"


def test_the_command_shows_and_clears_only_what_is_ours(capsys):
    result("model.onnx")
    (foreign := cache.folder() / "notes.network").touch()
    for words, count in ((["cache"], 1), (["cache", "clear"], 1), (["cache"], 0)):
        assert main([*words, "--json"]) == 0 and json.loads(capsys.readouterr().out)["networks"] == count
    assert main(["cache"]) == 0 and "0 networks" in capsys.readouterr().out and foreign.exists()
