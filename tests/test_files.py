"""Every output file is written in one step, keeps its mode, and replaces no file of another kind."""

import errno
import os
import shutil
import signal
import stat
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import autosched
from autosched import AutoschedError
from autosched.cli.main import main
from support.models import Net
from support.plans import quickly_compiled
from support.records import essence, product, record, write
from support.released import SAMPLES

pytestmark = pytest.mark.skipif(os.name == "nt", reason="modes, links, pipes and signals are those of POSIX")

RECORDS = [record(product(), 0.001 * n) for n in range(1, 40)]
BAD_PATHS = {"nul": "a\0b", "long": "x" * 300, "long folder": "x" * 300 + "/y", "surrogate": "\ud800", "empty": ""}


@pytest.fixture(scope="module")
def net():
    built = Net()
    return quickly_compiled(built.model(built.Relu(built.input((4,)))))


@pytest.fixture
def log(tmp_path_factory):
    return str(write(tmp_path_factory.mktemp("input") / "log.json", RECORDS))


@pytest.fixture
def quick_plots(monkeypatch):
    pytest.importorskip("matplotlib")
    monkeypatch.setattr("autosched.cli.commands.report.page._PLOTS", {})


def succeed(*words):
    if main(list(map(str, words))):
        raise AutoschedError("the command failed")


@pytest.fixture(params=["network", "cost model", "merge", "best", "report"])
def save(request, net, log):
    """Each way of writing one file."""
    if request.param == "report":
        request.getfixturevalue("quick_plots")
    return {
        "network": net.save,
        "cost model": autosched.RandomModel().save,
        "merge": lambda path: succeed("records", "merge", log, "-o", path),
        "best": lambda path: succeed("records", "best", log, "-o", path),
        "report": lambda path: succeed("report", log, "-o", path),
    }[request.param]


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("wanted", [0o600, 0o664, 0o444])
def test_an_empty_file_is_replaced_and_keeps_its_mode_and_owner(save, tmp_path, wanted):
    (path := tmp_path / "out").touch()
    path.chmod(wanted)
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), path.stat().st_gid)
    os.chown(path, *owner)
    save(path)
    assert path.stat().st_size and (mode(path), path.stat().st_uid, path.stat().st_gid) == (wanted, *owner)
    assert list(tmp_path.iterdir()) == [path]


def test_a_new_file_with_the_longest_name_gets_the_usual_mode(save, tmp_path):
    (tmp_path / "usual").touch()
    save(path := tmp_path / ("x" * 255))
    assert mode(path) == mode(tmp_path / "usual")


def test_a_link_keeps_pointing_at_the_file(save, tmp_path):
    (link := tmp_path / "link").symlink_to("real")
    save(link)
    assert link.is_symlink() and (tmp_path / "real").stat().st_size


def test_a_folder_and_a_loop_of_links_are_refused(save, tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    for path in (tmp_path, tmp_path / "loop", f"{tmp_path}/new/", tmp_path / "no" / "folder"):
        with pytest.raises(AutoschedError):
            save(path)
    assert [each.is_symlink() for each in tmp_path.iterdir()] == [True]


@pytest.mark.parametrize("path", BAD_PATHS.values(), ids=BAD_PATHS)
def test_an_impossible_output_path_is_refused(save, path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(AutoschedError):
        save(path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("path", BAD_PATHS.values(), ids=BAD_PATHS)
def test_every_function_explains_an_impossible_path(net, path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = autosched.RandomModel()
    for function in (
        *(autosched.load, autosched.load_records, autosched.load_best_record, autosched.ApplyHistoryBest),
        *(autosched.RecordToFile, autosched.compile, autosched.extract_tasks),
        *(net.export, model.load, model.update_from_file, lambda path: autosched.save_records(path, [], [])),
    ):
        with pytest.raises(AutoschedError):
            function(path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()], ids=repr)
def test_a_failure_at_the_last_moment_leaves_the_old_file_alone(save, tmp_path, monkeypatch, failure):
    def fail(descriptor):
        raise failure

    (path := tmp_path / "out").touch()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises((AutoschedError, KeyboardInterrupt)):
        save(path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"")


def test_sigterm_while_saving_leaves_nothing(tmp_path):
    script = "import autosched, os; os.fsync = lambda _: os.kill(os.getpid(), 15); autosched.RandomModel().save('out')"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, timeout=120)
    assert (done.returncode, list(tmp_path.iterdir())) == (128 + signal.SIGTERM, [])


def test_a_full_disk_during_a_merge_leaves_nothing_in_the_way_of_the_next(log, tmp_path):
    line = [sys.executable, "-m", "autosched", "records", "merge", log, "-o", str(out := tmp_path / "all.json")]
    done = subprocess.run(["sh", "-c", 'ulimit -f 4; exec "$@"', "sh", *line], capture_output=True, text=True)
    assert (done.returncode, list(tmp_path.iterdir())) == (2, []) and "File too large" in done.stderr
    assert main(line[3:]) == 0 and essence(autosched.load_records(out)) == essence(RECORDS)


@pytest.mark.parametrize("action", ["merge", "best"])
def test_records_are_replaced_only_by_force_and_then_even_in_place(action, log, capsys):
    before = Path(log).read_bytes()
    assert main(["records", action, log, "-o", log]) == 2 and "--force" in capsys.readouterr().err
    assert Path(log).read_bytes() == before
    assert main(["records", action, log, log, "-o", log, "--force"]) == 0
    assert essence(autosched.load_records(log)) == essence(RECORDS if action == "merge" else RECORDS[:1])


@pytest.mark.parametrize("other", ["records", "page", "link"])
def test_a_report_replaces_another_kind_of_file_only_by_force(other, log, quick_plots, tmp_path, capsys):
    path = write(tmp_path / "a.json", RECORDS[:2])
    if other == "page":
        path.write_text("<!doctype html><title>My own page</title>")
    if other == "link":
        (path := tmp_path / "link.html").symlink_to("a.json")
    before = path.read_bytes()
    assert main(["report", "-o", str(path), log]) == 2 and "--force" in capsys.readouterr().err
    assert path.read_bytes() == before
    assert main(["report", "-o", str(path), log, "--force"]) == 0 and "Tuning report" in path.read_text()


def test_a_report_replaces_one_of_the_first_release_and_its_own_but_never_its_input(log, quick_plots, tmp_path):
    path = str(shutil.copy(SAMPLES / "report-head.html", tmp_path))
    assert [main(["report", log, "-o", path]) for _ in range(2)] == [0, 0]
    assert main(["report", log, "-o", log, "--force"]) == 2 and len(autosched.load_records(log)) == len(RECORDS)


def test_a_report_goes_through_a_pipe_or_standard_output_with_nothing_added(log, quick_plots, tmp_path, capfd):
    os.mkfifo(pipe := tmp_path / "pipe")
    read = []
    (reader := threading.Thread(target=lambda: read.append(pipe.read_text()), daemon=True)).start()
    assert main(["report", log, "-o", str(pipe)]) == main(["report", log, "-o", os.devnull]) == 0
    reader.join()
    assert pipe.is_fifo() and read[0].endswith("</html>\n")
    capfd.readouterr()
    assert main(["report", log, "-o", "/dev/stdout"]) == 0
    out = capfd.readouterr().out
    assert out.startswith("<!doctype html>") and out.endswith("</html>\n")
