"""PyTorch and ONNX Runtime at their best."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from benchmarks.operators.case import Way

Arrange = Callable[[np.ndarray], np.ndarray]


def torch_with(threads: int) -> Any:
    import torch

    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    return torch


def tensor(array: np.ndarray) -> Any:
    """On PyTorch's default device, with the array's strides."""
    import torch

    return torch.from_numpy(array).to(torch.get_default_device())


def torch_module_ways(name: str, module: Any, x: Any, arrange: Arrange = np.asarray) -> Iterator[Way]:
    """Eager, and frozen, which folds the module and packs its weights for oneDNN beforehand."""
    import torch

    module = module.eval()
    yield Way(name, lambda: module(x), arrange)
    if x.is_cuda:
        return
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        frozen = torch.jit.optimize_for_inference(torch.jit.trace(module, x))
    yield Way(f"{name}, frozen", lambda: frozen(x), arrange)


def node(operator: str, inputs: str, output: str, **attributes: Any) -> Any:
    import onnx

    return onnx.helper.make_node(operator, inputs.split(), [output], **attributes)


def onnxruntime_ways(
    name: str,
    threads: int,
    nodes: Sequence[Any],
    inputs: Mapping[str, np.ndarray],
    constants: Mapping[str, np.ndarray],
    arrange: Arrange = np.asarray,
) -> Iterator[Way]:
    """The graph whose output is "y": by a plain call, and with inputs and output bound beforehand."""
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    feed = {key: np.ascontiguousarray(value) for key, value in inputs.items()}
    graph = helper.make_graph(
        nodes,
        "case",
        [helper.make_tensor_value_info(key, TensorProto.FLOAT, value.shape) for key, value in feed.items()],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.ascontiguousarray(value), key) for key, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    yield Way(name, lambda: session.run(None, feed)[0], arrange)

    binding, out = session.io_binding(), np.empty_like(session.run(None, feed)[0])
    for key, value in feed.items():
        binding.bind_cpu_input(key, value)
    binding.bind_output("y", "cpu", 0, np.float32, out.shape, out.ctypes.data)
    yield Way(f"{name}, bound", lambda: session.run_with_iobinding(binding) or out, arrange)
