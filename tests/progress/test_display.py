import io
import math
import sys
from dataclasses import replace
from types import SimpleNamespace

from rich.console import Console

from autosched.progress.display import LiveTable, NotebookCell, PlainLines, open_display
from autosched.progress.summary import Summary, TaskSummary

TASK = TaskSummary("conv 3x3", "key", 2, 4e6, 0.002, 0.004, 10, 5, 1.0, {"run_timeout": 3}, "")
SUMMARY = Summary(0.004, 0.008, 10, 5, 2.0, {"run_timeout": 3}, {"build": 1.5, "run": 0.5}, "the time limit", (TASK,))


def show(display, summary):
    display.update(summary, 0, 65.0)
    display.finish(summary)


def terminal(height=24):
    return Console(file=io.StringIO(), force_terminal=True, width=80, height=height, _environ={"TERM": "xterm"})


def test_verbose_zero_is_silent(capsys):
    display = open_display(0)
    display.say("anything")
    show(display, SUMMARY)
    assert capsys.readouterr() == ("", "")


def test_off_a_terminal_progress_is_plain_lines_on_standard_error(capsys):
    show(open_display(1), SUMMARY)
    assert capsys.readouterr() == (
        "",
        "[0:02] 10 trials, estimated latency 4.00 ms, 1:05 left, failed: 3 run timeout\n"
        "10 trials (and 5 resumed) in 0:02, 5.0 a second; stopped by the time limit.\n"
        "Estimated latency: 4.00 ms, from 8.00 ms.\n"
        "Time: build 75%, run 25%.\n"
        "Failed trials: 3 run timeout.\n",
    )


def test_an_unknown_latency_is_not_shown_as_a_number(capsys):
    show(PlainLines(), replace(SUMMARY, latency_s=math.inf, tasks=(TASK, replace(TASK, latency_s=math.inf))))
    shown = capsys.readouterr().err
    assert "1 of 2 tasks measured" in shown
    assert "inf" not in shown


def test_a_name_is_text_and_cannot_push_the_figures_off_the_screen():
    console = terminal()
    show(LiveTable(console), replace(SUMMARY, tasks=(replace(TASK, desc="[/bold]\x1b]0;title\x07" + "x" * 200),)))
    shown = console.file.getvalue()
    assert "[/bold]?]0;title?" in shown
    assert shown.count("2.00 ms") >= 2


def test_the_live_table_fits_a_short_terminal():
    console = terminal(height=10)
    tasks = tuple(replace(TASK, desc=f"task-{n}.", weight=n + 1) for n in range(30))
    display = LiveTable(console)
    display.update(replace(SUMMARY, tasks=tasks), 0, math.inf)
    shown = console.file.getvalue()
    display.finish(SUMMARY)
    assert [n for n in range(30) if f"task-{n}." in shown] == [0, 27, 28, 29]
    assert "26 smaller tasks" in shown


def test_a_notebook_has_one_output_that_is_rewritten_and_keeps_the_messages(monkeypatch, capsys):
    outputs = []

    def new_output(bundle, raw, display_id):
        outputs.append(versions := [bundle["text/plain"]])
        return SimpleNamespace(update=lambda bundle, raw: versions.append(bundle["text/plain"]))

    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=new_output))
    display = NotebookCell()
    display.say("Resuming.")
    show(display, SUMMARY)
    [(_, running, finished)] = outputs
    assert "1:05 left" in running and "left" not in finished
    assert finished.startswith("Resuming.\n") and finished.count("conv 3x3") == 1
    assert capsys.readouterr() == ("", "")
