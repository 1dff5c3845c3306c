"""Showing a run on standard error: a live table on a terminal or in a notebook, plain lines elsewhere, or nothing."""

import importlib
import math
import sys
import time
from contextlib import suppress
from typing import Any

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from autosched.progress import text
from autosched.progress.summary import Summary
from autosched.progress.table import task_table


class Display:
    """Shows nothing. Its subclasses are asked for an update only when `due`, as drawing takes time from trials."""

    def due(self) -> bool:
        return False

    def update(self, summary: Summary, current: int | None, left_s: float) -> None:
        pass

    def say(self, message: str) -> None:
        pass

    def finish(self, summary: Summary, *, estimate: bool = True) -> None:
        pass


class PlainLines(Display):
    """For logs. Lines come less often as the run gets longer."""

    def __init__(self) -> None:
        self._next = 0.0

    def due(self) -> bool:
        return time.monotonic() >= self._next

    def update(self, summary: Summary, current: int | None, left_s: float) -> None:
        self._next = time.monotonic() + min(max(summary.elapsed_s / 5, 5.0), 300.0)
        self.say(status_line(summary, left_s))

    def say(self, message: str) -> None:
        # Nobody reading (`| head`, a closed terminal, pythonw) is no reason to end a night's run.
        with suppress(OSError, ValueError):
            if sys.stderr is not None:
                print(text.printable(message), file=sys.stderr, flush=True)

    def finish(self, summary: Summary, *, estimate: bool = True) -> None:
        if len(summary.tasks) > 1:
            self.say(_plain_table(summary))
        self.say(summary._account(estimate=estimate))


class NotebookCell(Display):
    """One output of the cell, which is rewritten in place."""

    _INTERVAL_S = 2.0

    def __init__(self) -> None:
        self._next, self._view = 0.0, ""
        self._messages: list[str] = []
        self._output: Any = None

    def due(self) -> bool:
        return time.monotonic() >= self._next

    def update(self, summary: Summary, current: int | None, left_s: float) -> None:
        self._next = time.monotonic() + self._INTERVAL_S
        self._draw(f"{_plain_table(summary)}\n{status_line(summary, left_s)}")

    def say(self, message: str) -> None:
        self._messages.append(text.printable(message))
        self._draw(self._view)

    def finish(self, summary: Summary, *, estimate: bool = True) -> None:
        self._draw(f"{_plain_table(summary)}\n{summary._account(estimate=estimate)}")

    def _draw(self, view: str) -> None:
        self._view, bundle = view, {"text/plain": "\n".join([*self._messages, view]).rstrip()}
        if self._output is None:
            self._output = importlib.import_module("IPython.display").display(bundle, raw=True, display_id=True)
        else:
            self._output.update(bundle, raw=True)


def _plain_table(summary: Summary) -> str:
    console = Console(stderr=True, width=120, force_jupyter=False, color_system=None)
    with console.capture() as table:
        console.print(task_table(summary.tasks))
    return table.get().rstrip()


class LiveTable(Display):
    _INTERVAL_S = 1.0
    _LINES_BESIDE_ROWS = 6

    def __init__(self, console: Console) -> None:
        self._console = console
        self._next = 0.0
        # No refresh thread: it would run while a candidate is being timed.
        self._live = Live(console=console, auto_refresh=False, transient=True, redirect_stdout=sys.stdout.isatty())

    def due(self) -> bool:
        return time.monotonic() >= self._next

    def update(self, summary: Summary, current: int | None, left_s: float) -> None:
        rows = max(1, self._console.height - self._LINES_BESIDE_ROWS)
        view = Group(task_table(summary.tasks, current=current, max_rows=rows), Text(status_line(summary, left_s)))
        with suppress(OSError):
            self._live.start()
            self._live.update(view, refresh=True)
        self._next = time.monotonic() + self._INTERVAL_S

    def say(self, message: str) -> None:
        with suppress(OSError):
            self._console.print(Text(text.printable(message)))

    def finish(self, summary: Summary, *, estimate: bool = True) -> None:
        with suppress(OSError):
            self._live.stop()
            self._console.print(task_table(summary.tasks))
        self.say(summary._account(estimate=estimate))


def open_display(verbose: int) -> Display:
    if verbose <= 0:
        return Display()
    console = Console(stderr=True)
    if console.is_jupyter:
        return NotebookCell()
    return LiveTable(console) if console.is_terminal and not console.is_dumb_terminal else PlainLines()


def status_line(summary: Summary, left_s: float) -> str:
    measured = sum(math.isfinite(task.latency_s) for task in summary.tasks)
    parts = [
        f"[{text.clock(summary.elapsed_s)}] {text.counted(summary.trials, 'trial')}",
        f"estimated latency {text.latency(summary.latency_s)}"
        if measured == len(summary.tasks)
        else f"{measured} of {text.counted(len(summary.tasks), 'task')} measured",
    ]
    if math.isfinite(left_s):
        parts.append(f"{text.clock(left_s)} left")
    if summary.failures:
        parts.append(f"failed: {text.causes(summary.failures)}")
    if summary.lost_workers:
        parts.append(f"workers replaced: {text.causes(summary.lost_workers)}")
    return ", ".join(parts)
