"""Recurrent layers and loops, against ONNX Runtime."""

import numpy as np
import onnx
import pytest

from autosched.frontend.errors import UnsupportedModel
from support.models import Net, assert_close, by_onnxruntime
from support.plans import evaluate_model, keys, plan_of, quickly_compiled

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def layer(name, steps=5, lengths=None, **settings):
    net, ways, width = Net(), 1 + (settings.get("direction") == "bidirectional"), 4 * GATES[name]
    weights = [net.normal(ways, *shape) / 2 for shape in ((width, 6), (width, 4), (2 * width,))]
    x, lengths = net.input((steps, 3, 6)), lengths and net.input(np.int32(lengths))
    states = [net.input((ways, 3, 4)) for _ in range(1 + (name == "LSTM"))]
    peepholes = [net.normal(ways, 12)] * (name == "LSTM")
    outputs = getattr(net, name)(
        x, *weights, lengths, *states, *peepholes, outputs=1 + len(states), hidden_size=4, **settings
    )
    return net.model(*outputs), net.feed


@pytest.mark.parametrize("lengths", [None, [5, 1, 3]], ids=str)
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("name", GATES)
def test_a_layer_matches_in_each_direction_and_with_each_samples_length(name, direction, lengths):
    model, feed = layer(name, lengths=lengths, direction=direction)
    assert_close(evaluate_model(model, feed), by_onnxruntime(model, feed))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("GRU", {"linear_before_reset": 1}),
        (
            "GRU",
            {
                "clip": 0.5,
                "activations": ["HardSigmoid", "Softsign"],
                "activation_alpha": [0.3],
                "activation_beta": [0.4],
            },
        ),
        ("LSTM", {"clip": 0.5}),
        ("LSTM", {"input_forget": 1}),
        (
            "LSTM",
            {
                "activations": ["Sigmoid", "LeakyRelu", "ScaledTanh"],
                "activation_alpha": [0.1, 2.0],
                "activation_beta": [0.5],
            },
        ),
        ("RNN", {"activations": ["Relu"]}),
    ],
    ids=str,
)
def test_a_layer_matches_under_its_settings(name, settings):
    model, feed = layer(name, **settings)
    assert_close(quickly_compiled(model).run(feed), by_onnxruntime(model, feed))


def test_more_steps_make_no_more_tasks():
    few, many = (set(keys(layer("LSTM", steps, direction="bidirectional")[0])) for steps in (6, 30))
    assert len(many) == len(few)


@pytest.mark.parametrize("by_column", [False, True])
def test_a_dynamically_quantised_lstm_matches(by_column):
    net, shape = Net(), (2, 32) if by_column else (2,)
    w, r = (net.random.integers(-60, 60, (2, n, 32), np.int8) for n in (6, 8))
    scales = [each for _ in "wr" for each in (abs(net.normal(*shape)) / 100, np.zeros(shape, np.int8))]
    settings = {"hidden_size": 8, "direction": "bidirectional", "domain": "com.microsoft"}
    model = net.model(
        *net.DynamicQuantizeLSTM(
            net.input((5, 3, 6)), w, r, net.normal(2, 64), *[None] * 4, *scales, outputs=3, **settings
        )
    )
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    assert_close(quickly_compiled(model).run(net.feed), by_onnxruntime(model, net.feed), 5e-3)


def parsed(nodes, steps=4):
    header = f'<ir_version: 10, opset_import: ["": 20, "own": 1]> main (float[{steps}, 3] x, float[3] s) => (a, b)'
    return onnx.parser.parse_model(f"{header} {{ {nodes} }}")


SCAN = """a, b = Scan<num_scan_inputs = 1, scan_input_directions = [1], scan_output_axes = [-1], body = step
    (float[3] h, float[3] row) => (float[3] next, float[3] out) {
        t = Mul(h, row) next = %s(t, s) out = Neg(t) }>(s, x)"""
LOOP = """most = Constant<value = int64 {100}>() yes = Constant<value = bool {1}>()
    last = Constant<value = int64 {2}>()
    a, b = Loop<body = step (int64 i, bool c, float[3] h) => (bool again, float[3] next, float[3] out) {
        row = Gather(x, i) next = Mul(h, row) out = Add(next, s) top = ReduceMax<keepdims = 0>(h) n = Cast<to = 7>(top)
        again = Less(%s, last) }>(most, yes, s)"""


@pytest.mark.parametrize("nodes", [SCAN % "Add", LOOP % "i"], ids=["scan", "loop"])
def test_a_body_reads_its_states_and_what_is_outside_it(nodes):
    feed = {"x": Net().normal(4, 3), "s": np.float32([1, -2, 3])}
    assert_close(evaluate_model(parsed(nodes), feed), by_onnxruntime(parsed(nodes), feed))


@pytest.mark.parametrize(
    ("nodes", "steps", "reason"),
    [
        (LOOP % "n", 4, "Loop.*depends on the data"),
        (SCAN % "own.Op", 4, "own.Op"),
        (SCAN % "Add", 10**9, "more than 1024 steps"),
        (SCAN % "Add", "n", "Scan.*is open"),
    ],
    ids=["data", "operator", "long", "open"],
)
def test_what_cannot_be_unrolled_is_refused_once_and_by_name(nodes, steps, reason):
    with pytest.raises(UnsupportedModel, match=reason) as caught:
        plan_of(parsed(nodes, steps))
    assert len(str(caught.value).splitlines()) == 3
