"""Tuning one operator or network, and timing it beside PyTorch."""

from __future__ import annotations

import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import autosched
from autosched.backends.backend import GPU
from autosched.files import write_output
from autosched.records.record import ErrorNo
from autosched.runtime.gpu.program import GpuProgram
from benchmarks import models
from benchmarks.engines import relative_error
from benchmarks.gpu import timing
from benchmarks.operators.case import Case
from benchmarks.operators.products import of_halves, of_two_inputs
from benchmarks.operators.suite import CASES
from benchmarks.prior import train
from benchmarks.search.variants import variant

Entry = dict[str, Any]

PRODUCT, HALVES = of_two_inputs(4096, "NN"), of_halves(4096)
NETWORKS = "resnet50_random", "bert_random"
PAPER = [case for case in CASES.values() if case.family.isupper()]
SEARCHED = [CASES[name] for name in ("GMM-1024x1024x1024", "C2D-14x256x256x3x1x1", "DEP-112x32x3x1x1")]
_FULL, _RANDOM = "full", "random-sampling"
_HARMLESS = ErrorNo.NO_ERROR, ErrorNo.INVALID_SCHEDULE, ErrorNo.BUILD_TIMEOUT, ErrorNo.RUN_TIMEOUT
_TOLERANCES = {"float32": 2e-4, "float16": 4e-3}  # of the largest value, between two engines that both round


@dataclass(frozen=True)
class Setup:
    target: autosched.Target
    folder: Path

    def records(self, name: str) -> Path:
        (folder := self.folder / "records").mkdir(exist_ok=True)
        (path := folder / f"{name}.json").touch()
        return path


@dataclass(frozen=True)
class Budget:
    trials: int
    """With those of earlier calls."""
    seconds: float


def _tune(
    tasks: Sequence[autosched.SearchTask],
    weights: Sequence[float],
    records: Path,
    budget: Budget,
    policy: str = "default",
) -> int:
    """Gives the trials so far. A wrong answer or a fault in any of them, however old, is a failure."""
    if (missing := budget.trials - len(autosched.load_records(records))) > 0:
        log = [autosched.RecordToFile(records)]
        options = autosched.TuningOptions(
            missing, verbose=0, measure_callbacks=log, time_limit_s=budget.seconds, seed=0
        )
        autosched.TaskScheduler(tasks, weights, load_log_file=records).tune(options, policy)
    errors = [ErrorNo(result.error_no) for _, result in autosched.load_records(records)]
    faults = Counter(each.cause for each in errors if each not in _HARMLESS)
    assert not faults, f"trials failed: {dict(faults)}. See {records}, and delete it once the fault is mended"
    return len(errors)


def _compared(program: GpuProgram, peers: dict[str, Any], error: float, allowed: float) -> Entry:
    assert error <= allowed, f"the outputs differ from PyTorch's by {error:.2g} of their largest value"
    calls = timing.calls_in_a_sample(min(program.timed() for _ in range(3)))
    samplers = {name: timing.of_torch(run, calls) for name, run in peers.items()}
    times = timing.in_turns({"autosched": lambda: program.timed(calls) / calls, **samplers})
    ours, way = times.pop("autosched"), min(peers, key=times.__getitem__)
    peer = f"PyTorch on {timing.torch_device()} ({way})"
    return {"seconds": ours, "peer_seconds": times[way], "peer": peer, "ratio": times[way] / ours, "error": error}


def _loaded(task: autosched.SearchTask, records: Path) -> tuple[Any, list[np.ndarray], np.ndarray]:
    """The kernel after one call, that call's inputs, and its output."""
    *args, result = task.compute_dag.args
    rng, out = np.random.default_rng(0), np.empty(result.shape, result.dtype)
    inputs = [rng.standard_normal(arg.shape, np.float32).astype(arg.dtype) for arg in args]
    kernel = task.compile(records).bind(**{arg.label: x for arg, x in zip(args, inputs) if arg.role == "constant"})
    kernel(*(x for arg, x in zip(args, inputs) if arg.role != "constant"), out)
    return kernel, inputs, out


def operator(case: Case, setup: Setup, budget: Budget) -> Entry:
    task, records = autosched.SearchTask(case.define, target=setup.target, desc=case.name), setup.records(case.name)
    trials = _tune([task], [1], records, budget)
    kernel, inputs, out = _loaded(task, records)
    with timing.torch_device():
        ways = list(case.peers["torch"](1, *inputs))
        error = min(relative_error([out], [way.arrange(way.run().cpu().numpy()).reshape(out.shape)]) for way in ways)
        peers = {way.name: way.run for way in ways}
        return _compared(kernel._loaded.program, peers, error, _TOLERANCES[out.dtype.name]) | {"trials": trials}


def at_random(case: Case, setup: Setup, budget: Budget) -> Entry:
    """The full search against random sampling, each from nothing and with half of the trials."""
    samplers, kernels, trials = {}, [], 0
    for name in (_FULL, _RANDOM):
        task = autosched.SearchTask(case.define, target=setup.target, desc=case.name)
        records = setup.records(f"{case.name}.{name}")
        with variant(name).applied(0):
            trials += _tune([task], [1], records, Budget(budget.trials // 2, budget.seconds / 2), variant(name).policy)
        kernels.append(kernel := _loaded(task, records)[0])
        samplers[name] = lambda program=kernel._loaded.program: program.timed(10) / 10
    times = timing.in_turns(samplers)
    found = {"seconds": times[_FULL], "peer_seconds": times[_RANDOM], "peer": "random sampling", "error": 0.0}
    return found | {"ratio": times[_RANDOM] / times[_FULL], "trials": trials}


def network(name: str, setup: Setup, budget: Budget) -> Entry:
    torch, model, records = timing.torch_on_the_gpu(), models.MODELS[name], setup.records(name)
    path = models.export(name, Path(tempfile.gettempdir(), "autosched-benchmark-models"))
    trials = _tune(*autosched.extract_tasks(path, target=setup.target), records, budget)
    net, inputs = autosched.compile(path, target=setup.target, records=records), model.inputs()
    outputs = net.run(inputs)
    torch.manual_seed(0)  # as for the export
    module = model.make().eval().to(device := timing.torch_device())
    tensors = [torch.from_numpy(each).to(device) for each in inputs.values()]
    peers = {"as given": lambda: module(*tensors)}
    if tensors[0].ndim == 4:
        torch.manual_seed(0)
        other, image = (x.to(device, memory_format=torch.channels_last) for x in (model.make().eval(), tensors[0]))
        peers["channels last"] = lambda: other(image)
    error = relative_error(outputs, [module(*tensors).cpu().numpy()])
    return _compared(net._gpu.prepare(0).program, peers, error, _TOLERANCES["float32"]) | {"trials": trials}


def train_prior(folder: Path, output: Path = GPU.prior_file) -> None:
    files = sorted(folder.glob("records/*.json"))
    if not (tasks := train.rankable((each for file in files for each in autosched.load_records(file)), str(folder))):
        raise SystemExit(f"There are no records in {folder}: run the benchmark first.")
    write_output(str(output), [train.fit(tasks).to_bytes(GPU.feature_names, schema=GPU.feature_version)])
    print(f"Trained {output} on {sum(len(each.records) for each in tasks):,} trials of {len(tasks)} tasks.")
