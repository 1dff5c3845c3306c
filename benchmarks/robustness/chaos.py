"""Tune while the tuner's children are stopped or get any fatal signal at random, and compare with a quiet run."""

import contextlib
import functools
import itertools
import random
import signal
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psutil

import autosched
from autosched.runtime.network.executor import made_up_inputs
from benchmarks.robustness.tuner import Tuner, model_of, trials_in
from benchmarks.search.retime import side_by_side, timer

_HARMLESS = {"SIGCHLD", "SIGCONT", "SIGURG", "SIGWINCH", "SIGINFO", "SIGPIPE", "SIGXFSZ"}  # Python ignores the last two
_STOPPING = {"SIGSTOP", "SIGTSTP", "SIGTTIN", "SIGTTOU"}
FATAL_SIGNALS = [each for each in signal.Signals if each.name not in _HARMLESS | _STOPPING]
FAULTS = {"SIGILL", "SIGTRAP", "SIGABRT", "SIGBUS", "SIGFPE", "SIGSEGV"}
"""In a trial, these cannot be told from the candidate's own fault."""


def tune(
    model: str, records: Path, interval: float | None, seed: int, *, patient: bool = False, **limits: float
) -> dict[str, Any]:
    """One child is hit about every `interval` seconds, or none.

    A child that has only just been launched is hit one time in four, whatever the interval.
    If `patient`, other signals wait for a trial: on a busy machine, children may start slower than they are killed.
    """
    rng, blows, trials, due = random.Random(seed), Counter[str](), -1, 0.0
    numbers = itertools.cycle(rng.sample([*FATAL_SIGNALS, signal.SIGSTOP], len(FATAL_SIGNALS) + 1))
    known: set[psutil.Process] = set()
    records.unlink(missing_ok=True)
    with Tuner(model, records, seed=seed, **limits) as tuner:
        while tuner.runs_for(0.1):
            children = tuner.children()
            victims = [child for child in children if child not in known and rng.random() < 0.25]
            known.update(children)
            if children and time.monotonic() > due and not (patient and len(tuner.recorded) == trials):
                trials, due = len(tuner.recorded), time.monotonic() + rng.uniform(0.5, 1.5) * (interval or 0)
                victims.append(rng.choice(children))
            for victim in victims if interval else ():
                with contextlib.suppress(psutil.NoSuchProcess):
                    victim.send_signal(number := next(numbers))
                    blows[number.name] += 1
        summary = tuner.finished()
    failures = [res.error_msg for _, res in autosched.load_records(records) if res.error_no]
    return {key: summary[key] for key in ("trials", "failures", "lost_workers")} | {
        "blows": dict(blows),
        "unexplained": [words for words in failures if not any(f"runner died of {name}" in words for name in FAULTS)],
        "lost_records": len(set(tuner.recorded) - set(trials_in(records))),
        "leftovers": tuner.leftovers(),
    }


def latencies(model: str, records: Sequence[Path]) -> list[float]:
    """The network's latency under each file's records, timed in turns."""
    networks = [autosched.compile(model_of(model), records=each, strict=True) for each in records]
    inputs = made_up_inputs(networks[0])
    timers = {str(n): timer(functools.partial(network.run, inputs)) for n, network in enumerate(networks)}
    return list(side_by_side(timers, rounds=200, duration_s=0.02).values())
