"""Beside TVM's MetaSchedule, which gets the same definition, cores and number of trials."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import autosched
from autosched.progress.text import latency
from autosched.te import ir
from benchmarks.engines import relative_error
from benchmarks.search import plots
from benchmarks.search.retime import Timer, side_by_side, timer
from benchmarks.search.runs import Outcome, Run, Store
from benchmarks.search.subjects import Operator

_SCRIPT = Path(__file__).with_name("tvm_side.py")
_PEER = "MetaSchedule"
_PEER_TOLERANCE = 2e-3
_DOUBTFUL = 0.25
_TURN_S, _PAUSE_S = 0.06, 0.02
_TRIALS_SHARE, _TIME_SHARE = 1 / 4, 1 / 20


def compare(run: Run, python: Path, store: Store, rounds: int) -> dict[str, Any]:
    operator, peer = Operator(run.subject, run.threads), replace(run, variant="metaschedule")
    folder = store.file(peer, "database")
    theirs = store.read(store.file(peer, "json"))
    if theirs is None:
        theirs = _tune(operator, peer, python, folder)
        store.write(store.file(peer, "json"), theirs)
    ours, path = store.outcome(run), store.folder / f"metaschedule.{run}.json"
    saved = store.read(path)
    if saved is None or saved["rounds"] != rounds:
        records = autosched.load_records(store.records(run))
        timers = {str(n): timer(operator.call(records[n - 1][0].state)) for n, _, _ in ours["curve"]}
        with _served(operator, python, folder) as timers[_PEER]:
            saved = {"rounds": rounds, "latency_s": side_by_side(timers, rounds, _TURN_S, _PAUSE_S)}
        store.write(path, saved)
    times = saved["latency_s"]
    curve = [(trials, seconds, times[str(trials)]) for trials, seconds, _ in ours["curve"]]
    both = {
        "autosched": [ours | {"curve": curve, "latency_s": curve[-1][2]}],
        _PEER: [theirs | {"latency_s": times[_PEER]}],
    }
    plots.draw(both, path.with_suffix(".png"), run.subject)
    return {"case": run.subject, "ours": both["autosched"][0], "theirs": both[_PEER][0]}


def table(comparisons: Sequence[dict[str, Any]]) -> str:
    lines = [
        f"\n{'':<24}{'trials a second':^22}{'final latency':^29}{'their final speed':^22}{'speed ÷ theirs after':^22}",
        f"{'':<24}{'ours':>7}{'theirs':>8}{'ratio':>7}{'ours':>11}{'theirs':>11}{'ratio':>7}"
        f"{'at trial':>10}{'of the time':>12}{'¼ trials':>10}{'1/20 time':>12}",
    ]
    for each in comparisons:
        ours, theirs = each["ours"], each["theirs"]
        rates, goal = [side["trials"] / side["seconds"] for side in (ours, theirs)], theirs["latency_s"]
        reached = next(((n, s) for n, s, best in ours["curve"] if best <= goal), None)
        when = _when(reached, theirs)
        early = _best_by(ours, 0, _TRIALS_SHARE * theirs["trials"]), _best_by(ours, 1, _TIME_SHARE * theirs["seconds"])
        lines.append(
            f"{each['case']:<24}{rates[0]:>7.1f}{rates[1]:>8.2f}{rates[0] / rates[1]:>7.1f}"
            f"{latency(ours['latency_s']):>11}{latency(goal):>11}{goal / ours['latency_s']:>7.2f}"
            f"{when}{goal / early[0]:>10.2f}{goal / early[1]:>12.2f}"
        )
        if abs(goal / theirs["curve"][-1][2] - 1) > _DOUBTFUL:
            lines.append(f"    By its own timing it took {latency(theirs['curve'][-1][2])}: was the machine busy?")
    return "\n".join(lines)


def _when(reached: tuple[int, float] | None, theirs: Outcome) -> str:
    if reached is None:
        return f"{'never':>10}{'':>12}"
    return f"{reached[0]:>10}" + f"1/{theirs['seconds'] / reached[1]:.0f}".rjust(12)


def _best_by(outcome: Outcome, column: int, limit: float) -> float:
    """The time of what the search then took to be its best."""
    return [np.inf, *(point[2] for point in outcome["curve"] if point[column] <= limit)][-1]


def problem(operator: Operator) -> dict[str, Any]:
    """The definition as plain lists, from which the other side builds its own."""
    definition, hardware = operator.task.compute_dag, operator.task.target.hardware

    def axes(each: Sequence[ir.Axis]) -> list[tuple[str, int]]:
        return [(axis.name, axis.extent) for axis in each]

    def tree(node: ir.Expr) -> list[Any]:
        match node:
            case ir.Const():
                return ["const", node.value, node.type]
            case ir.Axis():
                return ["axis", node.name]
            case ir.Load():
                return ["load", node.buffer, *map(tree, node.indices)]
            case ir.Op():
                return [node.kind, *map(tree, node.args)]
            case ir.Reduce() if node.kind:
                return ["reduce", node.kind, axes(node.axes), tree(node.sources[0])]
        raise AssertionError(f"{operator.name} has no translation for TVM: {node}")

    return {
        "args": [{"name": arg.name, "shape": arg.shape, "role": arg.role} for arg in definition.args],
        "stages": [{"name": each.name, "axes": axes(each.axes), "body": tree(each.body)} for each in definition.stages],
        "target": {"kind": "llvm", "mcpu": hardware.cpu, "num-cores": operator.threads},
    }


def _start(operator: Operator, python: Path, *arguments: object, **streams: Any) -> subprocess.Popen[str]:
    environment = os.environ | {"TVM_NUM_THREADS": str(operator.threads)}
    return subprocess.Popen([python, "-I", _SCRIPT, *map(str, arguments)], env=environment, text=True, **streams)


def _tune(operator: Operator, run: Run, python: Path, folder: Path) -> Outcome:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    (folder / "problem.json").write_text(json.dumps(problem(operator)))
    print(f"{run}: tuning, with its log in {folder}", flush=True)
    with (folder / "output.log").open("w") as log:
        if _start(operator, python, "tune", folder, run.trials, run.seed, stdout=log, stderr=log).wait():
            raise SystemExit(f"{_PEER} failed: see {log.name}")
    return json.loads((folder / "outcome.json").read_text())


@contextmanager
def _served(operator: Operator, python: Path, folder: Path) -> Iterator[Timer]:
    """Its winner, checked, in a process that is suspended between its turns."""
    np.savez(folder / "inputs.npz", *operator.arrays[:-1])
    with _start(operator, python, "serve", folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdin and server.stdout
        requests, answers, process = server.stdin, server.stdout, psutil.Process(server.pid)

        def time_it(duration_s: float) -> float:
            process.resume()
            print(duration_s, file=requests, flush=True)
            seconds = float(answers.readline())
            process.suspend()
            return seconds

        try:
            if not any(line == "ready\n" for line in answers):
                raise SystemExit(f"{_PEER}'s winner in {folder} could not be built.")
            process.suspend()
            error = relative_error([np.load(folder / "output.npy")], [operator.reference])
            assert error <= _PEER_TOLERANCE, f"{_PEER} computes {operator.name} with an error of {error:.2g}"
            yield time_it
        finally:
            server.kill()
