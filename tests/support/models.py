"""Small ONNX models for tests, and their right answers."""

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator


class Net:
    """`net.Relu(x)` adds a node. An array among its inputs becomes a weight; `None` is an input left out."""

    def __init__(self, opset=20, seed=0):
        self.opset, self.random = opset, np.random.default_rng(seed)
        self.nodes, self.weights, self.feed, self.declared = [], [], {}, {}

    def input(self, like, declared=None):
        """`like` is an array, or the shape of a random one."""
        name = f"x{len(self.feed)}"
        self.feed[name] = like if isinstance(like, np.ndarray) else self.normal(*like)
        self.declared[name] = self.feed[name].shape if declared is None else declared
        return name

    def normal(self, *shape):
        return np.asarray(self.random.standard_normal(shape), np.float32)

    def __getattr__(self, op):
        def add(*inputs, outputs=1, **attributes):
            names = [f"{op}{len(self.nodes)}_{n}" for n in range(outputs)]
            self.nodes.append(helper.make_node(op, list(map(self._name, inputs)), names, names[0], **attributes))
            return names[0] if outputs == 1 else names

        return add

    def _name(self, operand):
        if operand is None or isinstance(operand, str):
            return operand or ""
        array = np.asarray(operand)
        if array.dtype == np.float64 and not isinstance(operand, np.ndarray):
            array = array.astype(np.float32)
        self.weights.append(onnx.numpy_helper.from_array(array, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def model(self, *outputs):
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), self.declared[name])
            for name, array in self.feed.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", inputs, results, self.weights)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", self.opset)])


def table_of_years():
    """Reads `table[year - 2000]`, so that neither zeros nor ones are valid inputs."""
    net = Net()
    rows = net.Gather(net.normal(30, 16), net.Sub(net.input(np.int64([2003, 2010, 2024, 2000])), np.int64(2000)))
    return net.model(net.Relu(rows))


def by_reference(model, feed):
    return ReferenceEvaluator(model).run(None, feed)


def by_onnxruntime(model, feed, optimise=True):
    runtime = pytest.importorskip("onnxruntime", reason="the answers to compare with come from onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    if not optimise:
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return runtime.InferenceSession(model.SerializeToString(), options).run(None, feed)


def paired(actual, expected):
    """The arrays of two lists of outputs, with those in sequences. Optionals must be empty alike."""
    for got, wanted in zip(actual, expected, strict=True):
        assert (got is None, isinstance(got, list)) == (wanted is None, isinstance(wanted, list))
        if wanted is not None:
            yield from paired(got, wanted) if isinstance(wanted, list) else [(got, np.asarray(wanted))]


def assert_close(actual, expected, tolerance=1e-4):
    """The error is judged against each output's largest value."""
    for got, wanted in paired(actual, expected):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        scale = np.abs(wanted[np.isfinite(wanted)].astype(float)).max(initial=1e-2)
        np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * scale if wanted.dtype.kind == "f" else 0)


def parsed(inputs, outputs, nodes, opset=20):
    """From ONNX's own text format."""
    imports = f'["": {opset}, "own": 1]' if "own." in nodes else f'["": {opset}]'
    return onnx.parser.parse_model(
        f"<ir_version: 10, opset_import: {imports}> main ({inputs}) => ({outputs}) {{ {nodes} }}"
    )
