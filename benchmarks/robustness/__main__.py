"""Long runs that try to break a tuner. Each keeps its finished steps in --folder, and goes on from there.

    python -m benchmarks.robustness chaos --time 10m
    python -m benchmarks.robustness kills --count 50
    python -m benchmarks.robustness interrupts --count 20
    python -m benchmarks.robustness memory --count 20000
    python -m benchmarks.robustness scale
    python -m benchmarks.robustness fuzz --count 20000

The exit status is 1 if a run shows a fault.
"""

import argparse
import json
import os
import random
import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from signal import SIGINT, SIGTERM
from typing import Any

from autosched.cli.values import count, duration
from benchmarks.robustness import chaos, fuzz, kills, memory, scale

_FUZZ_BATCH = 2000


class Steps:
    def __init__(self, folder: Path) -> None:
        self.folder, self._path = folder, folder / "results.json"
        self._done = json.loads(self._path.read_text()) if self._path.exists() else {}

    def once(self, name: str, step: Callable[[], Any]) -> Any:
        if name not in self._done:
            self._done[name] = step()
            (draft := self._path.with_suffix(".part")).write_text(json.dumps(self._done, indent=1))
            os.replace(draft, self._path)
        print(f"{name}: {json.dumps(self._done[name])}", flush=True)
        return self._done[name]

    def sample(self, model: str) -> Path:
        path = self.folder / "sample.json"
        self.once("sample", lambda: chaos.tune(model, path, None, 0, num_measure_trials=100))
        return path


def run_chaos(steps: Steps, options: argparse.Namespace) -> bool:
    """Nothing is lost or left, only a fault's signal costs a trial, and the latency is within 10% of a quiet run's."""
    files = [steps.folder / f"{name}-{options.time:g}s.json" for name in ("quiet", "chaos")]
    runs = [
        steps.once(path.stem, partial(chaos.tune, options.model, path, interval, 0, time_limit_s=options.time))
        for path, interval in zip(files, (None, 2))
    ]
    quiet_s, chaos_s = steps.once(f"latencies-{options.time:g}s", lambda: chaos.latencies(options.model, files))
    print(f"The latency after chaos is {chaos_s / quiet_s:.3f} times that after a quiet run.")
    harmed = any(run["lost_records"] or run["leftovers"] or "unknown" in run["failures"] for run in runs)
    return not harmed and chaos_s <= 1.1 * quiet_s


def run_kills(steps: Steps, options: argparse.Namespace) -> bool:
    """No reported trial is lost or measured again, and nothing is left behind."""
    kill = partial(kills.kill_once, options.model, steps.folder / "records.json")
    runs = [steps.once(f"kill {n + 1}", partial(kill, random.Random(n))) for n in range(options.count or 50)]
    return not any(map(_was_harmed, runs))


def run_interrupts(steps: Steps, options: argparse.Namespace) -> bool:
    """Ctrl-C and SIGTERM end the tuner within 2 s, with no trial lost and nothing left behind."""
    stop, numbers = partial(kills.kill_once, options.model, steps.folder / "records.json"), (SIGINT, SIGTERM)
    runs = [
        steps.once(f"{numbers[n % 2].name} {n + 1}", partial(stop, random.Random(n), numbers[n % 2]))
        for n in range(options.count or 20)
    ]
    return not any(_was_harmed(run) or run["ended_s"] > 2 for run in runs)


def _was_harmed(run: dict[str, Any]) -> bool:
    return bool(run["lost_records"] or run["measured_again"] or run["leftovers"])


def run_memory(steps: Steps, options: argparse.Namespace) -> bool:
    """The second half of the run needs at most a fifth more than the first."""
    trials = options.count or 20_000
    run = steps.once(f"{trials} trials", lambda: memory.watch(options.model, steps.folder / "records.json", trials))
    return all(max(run[name][5:]) <= 1.2 * max(run[name][:5]) for name in ("tuner_mib", "children_mib"))


def run_scale(steps: Steps, options: argparse.Namespace) -> bool:
    """Ten times the size costs at most fifteen times the time and the memory."""
    of_records, linear = partial(scale.of_records, steps.sample(options.model)), True
    for unit, measure, size in (("records", of_records, 100_000), ("nodes", scale.of_graph, 500)):
        small, large = (steps.once(f"{n} {unit}", partial(measure, n)) for n in (size, 10 * size))
        linear &= large["seconds"] <= 15 * small["seconds"] and large["added_mib"] <= 15 * max(small["added_mib"], 8)
    return linear


def run_fuzz(steps: Steps, options: argparse.Namespace) -> bool:
    """No damaged input raises anything but an AutoschedError."""
    sample, seeds = steps.sample(options.model), range(options.count or 20_000)
    runs = [
        steps.once(f"{parser} {batch}", partial(fuzz.run, parser, steps.folder, sample, batch))
        for batch in (seeds[start : start + _FUZZ_BATCH] for start in seeds[::_FUZZ_BATCH])
        for parser in fuzz.PARSERS
    ]
    return not any(run["findings"] for run in runs)


def main() -> int:
    functions = run_chaos, run_kills, run_interrupts, run_memory, run_scale, run_fuzz
    runs = {each.__name__.removeprefix("run_"): each for each in functions}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", choices=runs)
    parser.add_argument("--model", default="mobilenet", help="a built-in network or an ONNX file (default: mobilenet)")
    parser.add_argument("--time", type=duration, default="10m", help="of the chaos run, and of the quiet one")
    parser.add_argument("--count", type=count, help="of kills, signals, trials or damaged inputs")
    parser.add_argument("--folder", type=Path, default=Path("benchmarks/results"))
    parser.add_argument("--fresh", action="store_true", help="forget this run's finished steps")
    options = parser.parse_args()
    folder = options.folder.resolve() / f"robustness-{options.run}-{Path(options.model).stem}"
    if options.fresh and folder.exists():
        shutil.rmtree(folder)
    folder.mkdir(parents=True, exist_ok=True)
    holds = runs[options.run](Steps(folder), options)
    print(f"{'HOLDS' if holds else 'DOES NOT HOLD'}: {runs[options.run].__doc__}")
    return int(not holds)


if __name__ == "__main__":
    sys.exit(main())
