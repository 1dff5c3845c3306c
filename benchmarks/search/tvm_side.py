"""MetaSchedule's side of the comparison: a script for TVM's own environment, which has no autosched.

tvm_side.py tune FOLDER TRIALS SEED     reads problem.json, writes outcome.json
tvm_side.py serve FOLDER                writes output.npy, then times the winner for each duration on its input
"""

from __future__ import annotations

import json
import math
import operator
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tvm
import tvm.s_tir.tensor_intrin  # Tuning would import it, which takes many seconds that are not to count.
from tvm import te, tirx
from tvm.ir.utils import derived_object
from tvm.s_tir import meta_schedule as ms
from tvm.s_tir.meta_schedule.builder.local_builder import default_build

# Starting its build workers can take longer than the default allows.
_BUILD_TIMEOUT_S = 300
_OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "floordiv", "mod", "neg", "lt", "le")},
    **{name: getattr(te, name) for name in ("min", "max", "exp", "sqrt", "abs")},
    "div": operator.truediv,
    "and": te.all,
    "or": te.any,
    "select": te.if_then_else,
}
_REDUCERS = {"add": te.sum, "max": te.max, "min": te.min}


def function_of(problem: dict[str, Any]) -> Any:
    given = [arg for arg in problem["args"] if arg["role"] != "output"]
    tensors = {arg["name"]: te.placeholder(arg["shape"], "float32", arg["name"]) for arg in given}
    constants = [arg["name"] for arg in given if arg["role"] == "constant"]

    def build(tree: list[Any], axes: dict[str, Any]) -> Any:
        match tree:
            case ["const", value, dtype]:
                return tirx.const(value, "int32" if dtype == "int64" else dtype)
            case ["axis", name]:
                return axes[name]
            case ["load", name, *indices]:
                return tensors[name][tuple(build(index, axes) for index in indices)]
            case ["reduce", kind, summed, term]:
                inner = {name: te.reduce_axis((0, extent), name) for name, extent in summed}
                return _REDUCERS[kind](build(term, axes | inner), axis=list(inner.values()))
        return _OPERATIONS[tree[0]](*(build(each, axes) for each in tree[1:]))

    def compute(stage: dict[str, Any]) -> Any:
        names, shape = zip(*stage["axes"])
        # It may lay out a reduction's constants as it likes, as we may.
        free = [tensors[name] for name in constants if f'"load", "{name}"' in json.dumps(stage["body"])]
        attrs = {"layout_free_placeholders": free} if free and stage["body"][0] == "reduce" else None
        return te.compute(shape, lambda *at: build(stage["body"], dict(zip(names, at))), stage["name"], attrs=attrs)

    for stage in problem["stages"]:
        tensors[stage["name"]] = compute(stage)
    return te.create_prim_func([tensors[arg["name"]] for arg in problem["args"]])


def tune(folder: Path, problem: dict[str, Any], trials: int, seed: int) -> None:
    function, cores, latencies, curve = function_of(problem), problem["target"]["num-cores"], [], []

    @derived_object
    class Curve(ms.measure_callback.PyMeasureCallback):
        def apply(self, scheduler: Any, task: int, candidates: Any, built: Any, results: Any) -> None:
            for result in results:
                best = min(latencies, default=math.inf)
                latencies.append(statistics.fmean(map(float, result.run_secs)) if result.run_secs else math.inf)
                if latencies[-1] < best:
                    curve.append((len(latencies), time.monotonic() - started, latencies[-1]))

    started = time.monotonic()
    ms.tune_tir(
        function,
        tvm.target.Target(problem["target"]),
        str(folder),
        trials,
        builder=ms.builder.LocalBuilder(max_workers=cores, timeout_sec=_BUILD_TIMEOUT_S),
        measure_callbacks=[Curve(), *ms.MeasureCallback.create("default")],
        num_tuning_cores=cores,
        seed=seed + 1,
    )
    outcome = {"trials": len(latencies), "seconds": time.monotonic() - started, "curve": curve, "tvm": tvm.__version__}
    (folder / "outcome.json").write_text(json.dumps(outcome | {"failures": latencies.count(math.inf)}))


def serve(folder: Path, problem: dict[str, Any]) -> None:
    target, database = tvm.target.Target(problem["target"]), ms.database.JSONDatabase(work_dir=str(folder))
    module = ms.tir_integration.compile_tir(database, function_of(problem), target).mod
    inputs, output = list(np.load(folder / "inputs.npz").values()), np.zeros(problem["args"][-1]["shape"], np.float32)
    arrays = [tvm.runtime.tensor(array) for array in (*inputs, output)]
    tvm.build(module, target=target)(*arrays)
    np.save(folder / "output.npy", arrays[-1].numpy())

    # As in its tuning, what is timed takes its constants already rearranged.
    shapes = [tuple(arg.shape) for arg in ms.arg_info.ArgInfo.from_entry_func(module, remove_preproc=True)]
    arrays = [tvm.runtime.tensor(np.resize(array, shape)) for array, shape in zip((*inputs, output), shapes)]
    kernel = default_build(module, target, None)["main"]
    print("ready", flush=True)
    for line in sys.stdin:
        for duration_s in (float(line) / 4, float(line)):
            times, end = [], time.perf_counter() + duration_s
            while len(times) < 3 or time.perf_counter() < end:
                started = time.perf_counter()
                kernel(*arrays)
                times.append(time.perf_counter() - started)
        print(statistics.median(times), flush=True)


if __name__ == "__main__":
    command, name, *numbers = sys.argv[1:]
    {"tune": tune, "serve": serve}[command](
        Path(name), json.loads(Path(name, "problem.json").read_text()), *map(int, numbers)
    )
