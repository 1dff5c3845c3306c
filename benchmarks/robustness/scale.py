"""Time and memory for a large record file and a large graph. Each size is measured in a fresh process."""

import itertools
import multiprocessing
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import psutil
from onnx import helper

import autosched


def residual_model(nodes: int, width: int = 16) -> onnx.ModelProto:
    """Blocks of four nodes, each with weights of its own."""
    rng, body, weights = np.random.default_rng(0), [], []
    for n in range(nodes // 4):
        for name, shape in ((f"w{n}", (width, width)), (f"b{n}", (width,))):
            weights.append(onnx.numpy_helper.from_array(rng.normal(0, 1e-3, shape).astype("float32"), name))
        body += [
            helper.make_node("MatMul", [f"x{n}", f"w{n}"], [f"product{n}"]),
            helper.make_node("Add", [f"product{n}", f"b{n}"], [f"biased{n}"]),
            helper.make_node("Relu", [f"biased{n}"], [f"active{n}"]),
            helper.make_node("Add", [f"active{n}", f"x{n}"], [f"x{n + 1}"]),
        ]
    ends = [[helper.make_tensor_value_info(f"x{n}", onnx.TensorProto.FLOAT, (width, width))] for n in (0, nodes // 4)]
    return helper.make_model(
        helper.make_graph(body, "residual", *ends, weights), opset_imports=[helper.make_opsetid("", 20)]
    )


def of_graph(nodes: int) -> dict[str, float]:
    """Compiling it and running it once."""
    return _in_fresh_process(_compile, nodes)


def of_records(sample: Path, count: int) -> dict[str, float]:
    """Finding the best of `count` records, which are the sample's over and over."""
    lines = sample.read_text().splitlines(keepends=True)
    trials, path = [line for line in lines if '"costs"' in line], sample.with_name("many.json")
    try:
        with open(path, "w") as file:
            file.writelines([line for line in lines if '"costs"' not in line])
            file.writelines(itertools.islice(itertools.cycle(trials), count))
        return _in_fresh_process(autosched.load_best_record, path) | {"file_mib": path.stat().st_size >> 20}
    finally:
        path.unlink()


def _compile(nodes: int) -> None:
    with warnings.catch_warnings(action="ignore"):
        autosched.compile(residual_model(nodes), cache=False).run({"x0": np.ones((16, 16), "float32")})


def _in_fresh_process(function: Callable[[Any], object], argument: object) -> dict[str, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        process = psutil.Process(pool.submit(_warm_up).result())
        start = peak = process.memory_info().rss
        began, future = time.monotonic(), pool.submit(function, argument)
        while not future.done():
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.01)
        future.result()
        return {"seconds": round(time.monotonic() - began, 2), "added_mib": (peak - start) >> 20}


def _warm_up() -> int:
    _compile(12)
    return psutil.Process().pid
