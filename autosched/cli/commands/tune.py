"""`autosched tune`"""

import math
import time
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from typing import Any

from autosched.cli.context import ModelContext
from autosched.cli.output import latency
from autosched.cli.peer import check_installed, difference, show_narrowing
from autosched.cli.speedup import SpeedupTimer
from autosched.process.deadline import until
from autosched.progress import text
from autosched.progress.display import open_display
from autosched.records.writer import RecordToFile
from autosched.search.policy.default import precompute_defaults
from autosched.tuning.options import TuningOptions
from autosched.tuning.scheduler import TaskScheduler
from autosched.tuning.task import SearchTask

# Shares of the time limit. The least times apply even beyond a limit that is too short for any result.
_DEFAULTS_SHARE, _LEAST_DEFAULTS_S = 0.75, 8.0
_TIMING_SHARE, _MOST_TIMING_S = 0.1, 10.0
_LEAST_TRIALS_S = 3.0
_COMPILING_MARGIN = 1.5
_LINE_INTERVAL_S = 5.0
_UNCHANGED = {
    "none": "Nothing changed: no schedule beat its default.",
    "noise": "Nothing changed that can be measured: the difference is within the noise.",
}


class _Scheduler(TaskScheduler):
    _ends_with_estimate = False


def run(options: Namespace) -> dict[str, Any]:
    check_installed(options.against)
    say = open_display(verbose := int(not options.quiet)).say
    say(f"Reading {options.model}.")
    context = ModelContext(options)
    limit = math.inf if options.time is None else options.time
    started = time.monotonic() if context.is_remote else options.started  # A first contact may take minutes.
    tasks, weights = context.tasks()
    log = RecordToFile(context.records)
    if not context.is_remote:
        context.runner.accept(context.target.hardware)

    before, timer, reserve_s, next_line_s = None, None, 0.0, 0.0
    with until(max(started + _DEFAULTS_SHARE * limit, time.monotonic() + _LEAST_DEFAULTS_S)):
        for done in _find_defaults(tasks):
            if (elapsed_s := time.monotonic() - started) >= next_line_s:
                left = f", {text.clock(max(0, limit - elapsed_s))} left" if limit < math.inf else ""
                say(f"[{text.clock(elapsed_s)}] 0 trials, {done} of {len(tasks)} default schedules found{left}")
                next_line_s = elapsed_s + _LINE_INTERVAL_S
        began = time.monotonic()
        with warnings.catch_warnings(action="ignore"):  # It would warn that there are no records.
            before = context.compile([], tasks)
        reserve_s = _COMPILING_MARGIN * (time.monotonic() - began)
    if before:
        timer = SpeedupTimer(context, before, options.against)
        reserve_s += max(timer.least_s, min(_TIMING_SHARE * limit, _MOST_TIMING_S))

    say(f"Tuning {text.counted(len(tasks), 'task')} of {context.name} for {context.target.hardware}.")
    trials_s = max(started + limit - reserve_s - time.monotonic(), min(limit, _LEAST_TRIALS_S))
    limits = TuningOptions(
        num_measure_trials=options.trials,
        time_limit_s=None if options.time is None else trials_s,
        seed=options.seed,
        verbose=verbose,
        runner=context.runner,
        measure_callbacks=[log],
    )
    summary = _Scheduler(tasks, weights, load_log_file=context.records).tune(limits)

    measured = dict.fromkeys(("before_s", "after_s", "change", "against"))
    untuned = sum(not math.isfinite(task.latency_s) for task in summary.tasks)
    if timer:
        say(f"The trials are in {context.records}. Timing the network with its default and with its tuned schedules.")
        after = context.compile([context.records], tasks)
        measured, untuned = timer.measure(after, started + limit), len(after.untuned)
    return context.describe() | measured | {"untuned": untuned, "tuning": summary.to_json()}


def _find_defaults(tasks: Sequence[SearchTask]) -> Iterator[int]:
    """Gives how many are done. They are remembered, so the first compiling takes no longer than the second will."""
    searches = [task.default_search for task in tasks]
    yield (done := 0)
    for done, _ in enumerate(precompute_defaults(searches), 1):
        yield done
    for number, search in enumerate(searches, 1):
        search.populations()
        yield max(done, number)


def show(result: dict[str, Any]) -> None:
    print(f"The records are in {text.printable(result['records'])}. Run the same again to tune further.")
    before_s, after_s, change = result["before_s"], result["after_s"], result["change"]
    if change is None:
        print("The time was too short to compile and time the whole network. `autosched bench` does that.")
        return
    print(text.printable(f"Measured latency of {result['model']} on {result['machine']}"))
    gain = "" if change in _UNCHANGED else f" ({before_s / after_s:.2f}x as fast)"
    print(f"  before tuning: {latency(before_s)}")
    print(f"  after tuning:  {latency(after_s)}{gain}")
    if (peer := result["against"]) and (peer_s := peer["latency_s"]):
        ratios = f"{peer_s / before_s:.2f}x its speed before tuning, and {peer_s / after_s:.2f}x after"
        print(f"  {peer['name']}:   {latency(peer_s)} (autosched has {ratios})")
    if change in _UNCHANGED:
        print(_UNCHANGED[change])
    show_narrowing(result)
    if peer:
        print(difference(peer))
