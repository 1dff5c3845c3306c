import json
import re
from html.parser import HTMLParser

import pytest

from autosched import save_records
from autosched.cli.commands.report.figures import by_machine
from autosched.cli.main import main
from autosched.records.record import ErrorNo, MeasureInput, MeasureResult
from autosched.target import Target
from autosched.task import Task
from support.definitions import matmul
from support.records import tiled

HOSTILE = '<script>alert(1)</script> "$x^{" &amp;'


def trial(task, rows, seconds, at, count=1, target="llvm -num-cores=1"):
    inp = MeasureInput(task, Target(target).hardware, tiled(task, rows), 0, count)
    if seconds is None:
        return inp, MeasureResult((), ErrorNo.RUNTIME, HOSTILE, 1, at)
    return inp, MeasureResult([seconds], all_cost=1, timestamp=at)


@pytest.fixture
def records():
    first, second = Task(matmul(8, 8, 8), desc=HOSTILE), Task(matmul(16, 8, 8), desc="second")
    return [
        *(trial(first, 1, 4e-6, 1000, 3), trial(second, 1, 9e-6, 1002), trial(second, 2, None, 1003)),
        trial(first, 2, 2e-6, 90_000, 3),
        trial(first, 1, None, 5, target="llvm -mtriple=aarch64-linux-android"),
    ]


def test_latency_counts_each_task_as_often_as_it_runs_and_time_skips_the_pause_between_runs(records):
    here, phone = by_machine(records)
    assert here.progress() == ([3, 4, 5], pytest.approx([21e-6, 21e-6, 15e-6]))
    assert (here.peak_flops > 1e8, phone.peak_flops, phone.progress()) == (True, None, ([], []))


def test_the_page_stands_alone_and_names_stay_text(records, tmp_path, capsys):
    pytest.importorskip("matplotlib")
    save_records(log := str(tmp_path / "log.json"), *zip(*records))
    assert main(["report", log, "-o", str(tmp_path / "report.html"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["trials"] == 5
    page, tags, texts = (tmp_path / "report.html").read_text(encoding="utf-8"), [], []
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), texts.append
    parser.feed(page)
    assert "script" not in tags and tags.count("img") == 8 and tags.count("pre") == 2
    assert HOSTILE in texts and f"runtime: {HOSTILE}" in texts and "15.00 us" in texts
    assert not re.search(r'(src|href)="(?!data:)', page)
    save_records(best := str(tmp_path / "best.json"), [records[0][0]], [MeasureResult([1e-6], settled=True)])
    assert main(["report", best, "-o", str(tmp_path / "report.html")]) == 0
    assert main(["report", log, "-o", log]) == 2 and "overwrite" in capsys.readouterr().err
