"""What runs in the engines' processes: each loads a model at its best float32 settings, and holds the user's call."""

from __future__ import annotations

import functools
import gc
import importlib
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks.engines import hold

Inputs = Mapping[str, np.ndarray]
Call = Callable[[Inputs], Sequence[np.ndarray]]


class Unsupported(Exception):
    """A peer cannot run this model."""


def _autosched(path: Path, fixed: Inputs, threads: int) -> Call:
    import autosched

    return autosched.load(path, threads=threads).run


def compile_to(saved: Path, path: Path, records: Sequence[Path], settings: Mapping[str, Any]) -> float:
    """The seconds that compiling takes in a fresh process, its imports included."""
    began = time.perf_counter()
    import autosched

    net = autosched.compile(path, records=records, cache=False, **settings)
    seconds = time.perf_counter() - began
    net.save(saved)
    return seconds


def _onnxruntime(path: Path, fixed: Inputs, threads: int) -> Call:
    import onnx
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Where we compile for fixed shapes, it may as well.
    for declared in onnx.load(path, load_external_data=False).graph.input:
        for dimension, size in zip(declared.type.tensor_type.shape.dim, np.shape(fixed.get(declared.name))):
            if dimension.dim_param:
                options.add_free_dimension_override_by_name(dimension.dim_param, size)
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda inputs: session.run(None, inputs)


def _openvino(path: Path, fixed: Inputs, threads: int, floats: str = "f32") -> Call:
    import openvino

    core = openvino.Core()
    model = core.read_model(path)
    if fixed:
        model.reshape({name: list(array.shape) for name, array in fixed.items()})
    settings = {"INFERENCE_PRECISION_HINT": floats, "PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    request = core.compile_model(model, "CPU", settings | {"ENABLE_HYPER_THREADING": True}).create_infer_request()
    return lambda inputs: request.infer(dict(inputs), share_inputs=True).to_tuple()


def _ncnn(path: Path, fixed: Inputs, threads: int) -> Call:
    import ncnn

    net = ncnn.Net()
    net.opt.num_threads = threads
    for option in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage", "vulkan_compute"):
        setattr(net.opt, f"use_{option}", False)
    if net.load_param(str(path)) or net.load_model(str(path.with_suffix(".bin"))):
        raise Unsupported("ncnn cannot load what pnnx made of it")

    def run(inputs: Inputs) -> list[np.ndarray]:
        [image] = inputs.values()
        with net.create_extractor() as extractor:
            extractor.input("in0", ncnn.Mat(image[0]))
            return [np.array(extractor.extract("out0")[1])]

    return run


def convert_for_ncnn(path: Path, inputs: Inputs) -> Path:
    import onnx

    shapes = [list(array.shape) for array in inputs.values()]
    if len(shapes) != 1 or len(shapes[0]) != 4 or shapes[0][0] != 1:
        raise Unsupported("only models of one image are converted for ncnn")
    folder = path.parent / f"{path.stem}-ncnn"
    converted = folder / "model.ncnn.param"
    if not converted.exists():
        folder.mkdir(exist_ok=True)
        onnx.save(onnx.load(path), folder / "model.onnx")  # pnnx does not follow external weights.
        command = [Path(sys.executable).with_name("pnnx"), "model.onnx", f"inputshape={shapes[0]}".replace(" ", "")]
        done = subprocess.run([*command, "fp16=0"], cwd=folder, capture_output=True, text=True)
        if not converted.exists():
            raise Unsupported(f"pnnx failed: {done.stderr[-300:]}")
    return converted


LOADERS: dict[str, Callable[[Path, Inputs, int], Call]] = {
    "autosched": _autosched,
    "onnxruntime": _onnxruntime,
    "openvino": _openvino,
    "openvino-bf16": functools.partial(_openvino, floats="bf16"),
    "ncnn": _ncnn,
}
"""Each takes a file, the inputs whose shapes to fix, and a number of threads."""
PEERS = tuple(LOADERS)[1:]


def load_engine(engine: str, path: Path, inputs: Inputs, threads: int) -> tuple[list[np.ndarray], dict[str, Any]]:
    """The engine's outputs, the time of loading, and the resident memory that it and a run added to the imports."""
    for module in {"autosched": ["autosched.runtime.network.file", "llvmlite.binding"]}.get(engine, [engine, "onnx"]):
        importlib.import_module(module.removesuffix("-bf16"))
    before, began = psutil.Process().memory_info().rss, time.perf_counter()
    run = functools.partial(LOADERS[engine](path, inputs, threads), inputs)
    load_s = time.perf_counter() - began
    outputs = [np.array(output) for output in run()]
    gc.collect()
    hold(run)
    return outputs, {"memory_bytes": psutil.Process().memory_info().rss - before, "load_s": load_s}
