"""A report as one HTML page, which loads nothing and runs nothing."""

import base64
import html
from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO

from autosched.cli.commands.report import plots
from autosched.cli.commands.report.figures import RecordedRun, TaskFigures
from autosched.progress import text

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #111827; background: white; max-width: 68rem; margin: 2rem auto;
       padding: 0 1rem; overflow-wrap: anywhere }
.plots { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(26rem, 100%), 1fr)); gap: 1rem }
figure { margin: 0 } img { width: 100% } figcaption { font-weight: 600 } summary { cursor: pointer }
.wide { overflow-x: auto } table { border-collapse: collapse; width: 100% }
th, td { padding: .2rem .6rem; border-bottom: 1px solid #e5e7eb; text-align: right; white-space: nowrap }
th:nth-child(2), td:nth-child(2) { text-align: left; white-space: normal; min-width: 12rem; width: 100% }
pre { background: #f3f4f6; padding: .8rem; overflow-x: auto; font-size: 13px }
"""
_PLOTS = {
    "Latency against tuning time": plots.latency,
    "Trials by task": plots.trials,
    "Roofline": plots.roofline,
    "The shipped cost model against measurements": plots.predictions,
}


def page(title: str, runs: Sequence[RecordedRun]) -> str:
    head = [
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        f"<title>{_safe(title)}</title><style>{_STYLE}</style><h1>Tuning report: {_safe(title)}</h1>",
    ]
    return "\n".join([*head, *(part for run in runs for part in _section(run)), "</html>\n"])


def is_report(file: BinaryIO) -> bool:
    """Whether the file is a report. Those of every release start in this way."""
    head = file.read(8192)
    return head.startswith(b"<!doctype html>") and b"</style><h1>Tuning report: " in head


def _safe(words: object) -> str:
    return html.escape(text.printable(str(words)))


def _section(run: RecordedRun) -> Iterator[str]:
    total, missing = sum(task.total_s for task in run.tasks), sum(task.best is None for task in run.tasks)
    yield f"<h2>{_safe(run.hardware)}</h2>"
    yield f"<p>{text.counted(run.trials, 'trial')} of {text.counted(len(run.tasks), 'task')}. "
    yield f"{missing} had no success." if missing else f"Estimated latency: <b>{text.latency(total)}</b>."
    if run.peak_flops:
        yield "Rooflines were measured for this report. Winograd's saved operations can take a task past its own."
    else:
        yield "Rooflines are shown only in a report that is made on the same kind of machine."
    yield '</p><div class="plots">'
    for caption, draw in _PLOTS.items():
        source = f"data:image/svg+xml;base64,{base64.b64encode(plots.svg(draw, run)).decode()}"
        yield f'<figure><figcaption>{caption}</figcaption><img alt="{caption}" src="{source}"></figure>'
    yield "</div><h3>Tasks</h3>"
    columns = ("#", "task", "count", "latency", "share", "GFLOPS", "of roofline", "trials")
    yield _table(columns, ((number, *_row(task, total)) for number, task in enumerate(run.tasks, 1)))
    yield "<h3>Failures</h3>"
    rows = [(count, f"{cause.replace('_', ' ')}: {words:.300}") for cause, (count, words) in run.failures.items()]
    yield _table(("trials", "cause, and the first one's message"), rows) if rows else "<p>None.</p>"
    yield "<h3>Best loop nests</h3>"
    for number, task in enumerate(run.tasks, 1):
        if task.best:
            state, opened = task.best[0].state, " open" * (number == 1)
            name = f"{number}. {task.desc} ({state.variant})"
            yield f"<details{opened}><summary>{_safe(name)}</summary><pre>{_safe(state)}</pre></details>"


def _row(task: TaskFigures, total: float) -> tuple[object, ...]:
    if task.best is None:
        return task.desc, f"{task.count:g}", *"----", len(task.trials)
    seconds = task.best[1].seconds
    reached = f"{task.roofline_s / seconds:.0%}" if task.roofline_s else "-"
    figures = text.latency(seconds), f"{task.total_s / (total or 1):.0%}", f"{task.flop_ct / seconds / 1e9:.1f}"
    return task.desc, f"{task.count:g}", *figures, reached, len(task.trials)


def _table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def line(tag: str, cells: Sequence[object]) -> str:
        return f"<tr>{''.join(f'<{tag}>{_safe(cell)}</{tag}>' for cell in cells)}</tr>"

    return f'<div class="wide"><table>{line("th", columns)}{"".join(line("td", row) for row in rows)}</table></div>'
