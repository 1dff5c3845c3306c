import copy
import errno
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import autosched
from autosched import AutoschedError
from autosched.backends.cpu import runtime_support
from autosched.backends.llvm.machine import object_code
from autosched.target import Target
from support.models import Net, assert_close, by_reference
from support.plans import quickly_compiled


def sample_model():
    """`format-1.network` is this, with buckets of 2 and 40 rows, for "llvm -mcpu=x86-64 -num-cores=2" on Linux."""
    net = Net()
    ids = net.input(np.int64([4, -1]), ["rows"])
    table, weights = (np.cos(np.arange(m * n, dtype=np.float32)).reshape(m, n) for m, n in ((5, 12), (12, 20)))
    return net.model(net.Softmax(net.MatMul(net.Gather(table, ids), weights)))


@pytest.fixture
def saved(tmp_path):
    net = Net()
    model = net.model(net.Tanh(net.MatMul(net.input((5, 12)), net.normal(12, 20))))
    compiled = quickly_compiled(model)
    compiled.save(tmp_path / "net")
    return tmp_path / "net", compiled, net.feed


@pytest.mark.parametrize("threads", [None, 1, 3])
def test_a_loaded_network_is_the_saved_one(saved, threads):
    path, net, feed = saved
    loaded = autosched.load(path, threads=threads)
    loaded.save(again := path.with_name("again"))
    assert again.read_bytes() == path.read_bytes()
    path.write_bytes(b"")
    assert_close(loaded.run(feed), net.run(feed), 0)
    assert (loaded.inputs, loaded.outputs, loaded.untuned) == (net.inputs, net.outputs, net.untuned)
    assert [each.desc for each in loaded.profile(runs=1)] == ["dense 12→20 ×5 +tanh"]


def test_a_large_table_is_mapped_and_is_checked_all_the_same(tmp_path):
    net, path = Net(), tmp_path / "net"
    model = net.model(net.Tanh(net.Gather(net.normal(20_000, 64), net.input(np.int64([19_999, 0, 77])))))
    quickly_compiled(model).save(path)
    loaded, whole = autosched.load(path), path.read_bytes()
    assert loaded._image.weights.nbytes == 0 and loaded._image.tables.ctypes.data % 64 == 0
    assert loaded._image.tables.flags.writeable == (sys.platform == "win32")
    loaded.save(path)
    assert path.read_bytes() == whole
    assert_close(loaded.run(net.feed), by_reference(model, net.feed))
    path.with_name("damaged").write_bytes(whole[:-1000] + b"\xff" * 4 + whole[-996:])
    with pytest.raises(AutoschedError, match="damaged"):
        autosched.load(path.with_name("damaged"))


def table_network(path, seed):
    net = Net(seed=seed)
    model = net.model(net.Tanh(net.Gather(net.normal(20_000, 64), net.input(np.int64([19_999, 0, 77])))))
    quickly_compiled(model).save(path)
    return net.feed, by_reference(model, net.feed)


@pytest.mark.parametrize("has_temporary_folder", [True, False])
def test_copying_over_a_file_or_cutting_it_leaves_the_loaded_network_alone(tmp_path, monkeypatch, has_temporary_folder):
    feed, expected = table_network(path := tmp_path / "net", 0)
    table_network(tmp_path / "other", 1)
    if not has_temporary_folder:
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    loaded = autosched.load(path)
    shutil.copyfile(tmp_path / "other", path)
    assert_close(loaded.run(feed), expected)
    os.truncate(path, 0)
    assert_close(loaded.run(feed), expected)


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))], ids=["copy", "pickle"]
)
def test_a_network_is_copied_and_pickled(duplicate, tmp_path):
    feed, expected = table_network(tmp_path / "net", 0)
    assert_close(duplicate(autosched.load(tmp_path / "net")).run(feed), expected)


def test_a_pickled_network_runs_in_a_fresh_interpreter(saved):
    _, net, feed = saved
    script = (
        "import pickle, sys; net, feed = pickle.load(sys.stdin.buffer); pickle.dump(net.run(feed), sys.stdout.buffer)"
    )
    done = subprocess.run([sys.executable, "-c", script], input=pickle.dumps((net, feed)), capture_output=True)
    assert_close(pickle.loads(done.stdout), net.run(feed), 0)


def test_a_network_for_another_machine_is_pickled_too(tmp_path):
    built = Net()
    with pytest.warns(UserWarning):
        net = autosched.compile(built.model(built.Relu(built.input((4,)))), target="llvm -mtriple=arm64-android")
    net.save(tmp_path / "net")
    pickle.loads(pickle.dumps(net)).save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "net").read_bytes()


def test_a_network_without_weights_or_layers_is_saved_too(tmp_path):
    net = Net()
    quickly_compiled(net.model(net.Relu(net.input((0, 3))))).save(tmp_path / "net")
    assert autosched.load(tmp_path / "net").run(net.feed)[0].shape == (0, 3)


def test_the_first_format_keeps_loading():
    path = Path(__file__).with_name("format-1.network")
    if Target("llvm -mtriple=x86_64-unknown-linux-gnu").is_cross:
        with pytest.raises(AutoschedError, match="the code is for x86_64"):
            autosched.load(path)
        return
    net = autosched.load(path)
    for rows in (2, 40):
        feed = {"x0": np.arange(rows) % 5}
        assert_close(net.run(feed), by_reference(sample_model(), feed))
    with pytest.raises(AutoschedError, match="out of range"):
        net.run({"x0": np.int64([0, 5])})


def test_a_saved_dispatcher_is_used_only_while_it_is_this_versions(saved, monkeypatch):
    path, net, feed = saved
    compiled, source = [], runtime_support.dispatcher_source
    monkeypatch.setattr(runtime_support, "object_code", lambda *given: compiled.append(given) or object_code(*given))
    for suffix, count in (("", 0), ("; a later version\n", 2)):
        runtime_support.runtime_support.cache_clear()
        monkeypatch.setattr(runtime_support, "dispatcher_source", lambda hardware, end=suffix: source(hardware) + end)
        assert_close(autosched.load(path).run(feed), net.run(feed), 0)
        assert len(compiled) == count
    runtime_support.runtime_support.cache_clear()


def test_loading_imports_nothing_that_only_tuning_or_importing_needs(saved):
    script = (
        "import autosched, sys; autosched.load(sys.argv[1]); print({'xgboost', 'scipy', 'onnx'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", script, saved[0]], capture_output=True, text=True, timeout=120)
    assert (done.stdout, done.stderr) == ("set()\n", "")


def test_any_changed_byte_and_any_cut_is_noticed(saved):
    path, whole = saved[0], saved[0].read_bytes()
    for at in [*range(48), *range(48, len(whole), 97), len(whole) - 1]:
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x10]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(AutoschedError, match=r"damaged or cut short|not a file that Network.save|in format"):
                autosched.load(path)


def test_a_missing_file_a_newer_format_and_wrong_arguments_are_explained(saved):
    path, whole = saved[0], saved[0].read_bytes()
    with pytest.raises(AutoschedError, match="threads must be"):
        autosched.load(path, threads=0)
    with pytest.raises(AutoschedError, match="by its path"):
        autosched.load(3)
    with pytest.raises(AutoschedError, match=r"Cannot read the network .*missing"):
        autosched.load(path.with_name("missing"))
    path.write_bytes(whole[:16] + b"\x09" + whole[17:])
    with pytest.raises(AutoschedError, match=r"in format 9.*Upgrade"):
        autosched.load(path)


def test_a_failed_save_leaves_the_old_file_and_nothing_else(saved, monkeypatch):
    path, net, _ = saved
    path.write_bytes(b"the old one")

    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    for where, message in ((path, "No space"), (path.parent, "not a file"), (path.parent / "no" / "net", "No such")):
        with pytest.raises(AutoschedError, match=message):
            net.save(where)
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], b"the old one")
