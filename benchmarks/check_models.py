"""Check real models against ONNX Runtime, untuned and after a short tuning run.

    python -m benchmarks.check_models FOLDER
    python -m benchmarks.check_models FOLDER --models minilm light_squeezenet --time 1m

Models are exported into FOLDER unless they are there. It resumes: a check that passed is not made again until
FOLDER/checks/NAME.json is removed. The light models come with the onnx package, and are only checked untuned.

Beside noise, trained models get real text, or a photograph with and without outliers.

Where a part of a model turns rounding errors into noise, its sound must only be finite and of about the right length.
The error is then that of a copy without that part: of the part's input, and of the output given ONNX Runtime's values.
Where all of it does, as in the quantised Kokoro, the error is that of the length.
"""

from __future__ import annotations

import argparse
import json
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

import autosched
from autosched.cli.peer import relative_error
from autosched.cli.values import duration
from autosched.runtime.network.executor import made_up_inputs
from benchmarks import hard_inputs, models
from benchmarks.brought import LENGTH_TOLERANCE, length_error

TOLERANCE = 1e-4
_LIGHT = {path.stem: path for path in sorted(Path(onnx.__file__).parent.glob("backend/test/data/light/*.onnx"))}


def check(name: str, tuned: bool, options: argparse.Namespace) -> dict[str, Any]:
    model = models.MODELS.get(name)
    path = _LIGHT.get(name) or models.file_of(name, options.folder)
    sizes: dict[str, Any] = {"shapes": model.shapes, "typical": model.typical()} if model else {}
    records, facts = [], {}
    if tuned:
        records = [options.folder / "checks" / f"{name}.autosched.json"]
        limits = autosched.TuningOptions(
            time_limit_s=options.time, verbose=0, measure_callbacks=[autosched.RecordToFile(records[0])]
        )
        summary = autosched.TaskScheduler(*autosched.extract_tasks(path, **sizes), load_log_file=records[0]).tune(
            limits
        )
        facts = {"trials": summary.resumed_trials + summary.trials, "failures": dict(summary.failures)}
    began = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        net = autosched.compile(path, records=records, cache=False, **sizes)
    facts |= {"compile_s": round(time.perf_counter() - began, 1), "untuned_tasks": len(net.untuned)}
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = 3
    session, errors = onnxruntime.InferenceSession(path, settings), []
    for inputs in inputs_for(model) if model else [made_up_inputs(net)]:
        expected = session.run(None, inputs)
        assert all(np.isfinite(each).all() for each in expected)
        errors.append((length_error if model and model.chaotic else relative_error)(net.run(inputs), expected))
    if model and model.cut and max(errors) <= TOLERANCE:
        errors = around_cut(model, path, records, settings)
    return {"error": max(errors), "trained": bool(model and model.trained), **facts}


def inputs_for(model: models.Model) -> Iterator[models.Inputs]:
    yield (first := model.inputs())
    yield from (make() for make in model.others)
    if model.tokenizer:
        yield from hard_inputs.texts(first, model.tokenizer)
    elif [(x.ndim, *x.shape[1:2]) for x in first.values()] == [(4, 3)] and model.trained:
        yield from hard_inputs.images(first)


def around_cut(model: models.Model, path: Path, records: list[Path], settings: Any) -> list[float]:
    proto = onnx.load(path)
    before, after = (onnx.helper.make_tensor_value_info(x, onnx.TensorProto.FLOAT, [None] * 3) for x in model.cut)
    proto.graph.output.extend([before, after])
    session = onnxruntime.InferenceSession(proto.SerializeToString(), settings)
    cases = [(inputs := make(), session.run(None, inputs)) for make in (model.inputs, *model.others)]
    proto.graph.node.remove(next(node for node in proto.graph.node if after.name in node.output))
    proto.graph.input.append(proto.graph.output.pop())
    typical = {**(model.typical() or {}), after.name: cases[0][1][-1].shape}
    with warnings.catch_warnings(action="ignore"):
        net = autosched.compile(proto, records=records, typical=typical)
    return [relative_error(net.run(inputs | {after.name: given}), expected) for inputs, (*expected, given) in cases]


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.check_models", None, __doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    names = [*(name for name, model in models.MODELS.items() if not model.source), *_LIGHT]
    parser.add_argument("--models", nargs="+", choices=names, default=names)
    parser.add_argument("--time", type=duration, default=30.0, help="to tune each model for; 0 checks it untuned only")
    options = parser.parse_args()
    (options.folder / "checks").mkdir(parents=True, exist_ok=True)
    wrong = False
    for name in options.models:
        file = options.folder / "checks" / f"{name}.json"
        model = models.MODELS.get(name)
        allowed = LENGTH_TOLERANCE if model and model.chaotic and not model.cut else TOLERANCE
        done = json.loads(file.read_text()) if file.exists() else {}
        for stage in ["untuned", "tuned"] if options.time and name not in _LIGHT else ["untuned"]:
            if stage not in done or not done[stage]["error"] <= allowed:
                done[stage] = check(name, stage == "tuned", options)
                file.with_suffix(".part").write_text(json.dumps(done, indent=2))
                file.with_suffix(".part").replace(file)
            facts = dict(done[stage])
            right = (error := facts.pop("error")) <= allowed
            wrong |= not right
            print(f"{name:<20} {stage:<8} {'ok' if right else 'WRONG':<5} error {error:.1e} {facts}", flush=True)
    return wrong


if __name__ == "__main__":
    raise SystemExit(main())
