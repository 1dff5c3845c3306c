"""`autosched tune`"""

import warnings
from argparse import Namespace
from typing import Any

from autosched.cli.output import latency
from autosched.cli.subject import Subject
from autosched.progress import text
from autosched.progress.display import open_display
from autosched.records.writer import RecordToFile
from autosched.runtime.network import made_up_inputs
from autosched.runtime.timings import in_turns
from autosched.search.options import TuningOptions
from autosched.search.scheduler import TaskScheduler


def run(options: Namespace) -> dict[str, Any]:
    say = open_display(verbose := int(not options.quiet)).say
    say(f"Reading {options.model}.")
    subject = Subject(options)
    tasks, weights = subject.tasks()
    limits = TuningOptions(
        num_measure_trials=options.trials,
        time_limit_s=options.time,
        seed=options.seed,
        verbose=verbose,
        runner=subject.runner,
        measure_callbacks=[RecordToFile(subject.records)],
    )
    say(f"Tuning {text.counted(len(tasks), 'task')} of {subject.name} for {subject.target.hardware}.")
    summary = TaskScheduler(tasks, weights, load_log_file=subject.records).tune(limits)

    say(f"The trials are in {subject.records}. Timing the network with its default and with its tuned schedules.")
    with warnings.catch_warnings(action="ignore"):  # Having no records is the point.
        before = subject.compile([])
    after = subject.compile([subject.records])
    if subject.is_remote:
        before_s, after_s = (net.benchmark(runner=subject.runner).median for net in (before, after))
    else:
        inputs = made_up_inputs(after)
        before_s, after_s = in_turns([lambda: before.run(inputs), lambda: after.run(inputs)])
    return subject.describe() | {
        "before_s": before_s,
        "after_s": after_s,
        "untuned": len(after.untuned),
        "tuning": summary.to_json(),
    }


def show(result: dict[str, Any]) -> None:
    print(f"Measured latency of {text.printable(result['model'])} on {result['machine']}")
    print(f"  before tuning: {latency(result['before_s'])}")
    print(f"  after tuning:  {latency(result['after_s'])} ({result['before_s'] / result['after_s']:.2f}x as fast)")
    print(f"The records are in {text.printable(result['records'])}. Run the same again to tune further.")
