"""Recurrent layers, against ONNX Runtime."""

import numpy as np
import onnx
import pytest

import autosched
from support.models import Net, assert_close, by_onnxruntime
from support.plans import evaluate_model, keys, quickly_compiled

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


@pytest.mark.parametrize("name", GATES)
def test_one_network_takes_any_number_of_steps(name):
    model, feed = layer(name, direction="bidirectional")
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "steps"
    net = quickly_compiled(model)
    for steps in (1, 2, 1100):
        feed["x0"] = Net().normal(steps, 3, 6)
        assert_close(net.run(feed), by_onnxruntime(model, feed), 1e-3 if name == "RNN" else 1e-4)


def test_a_step_is_timed_with_its_weights_in_the_cache():
    net = Net()
    x, w, r = net.input((50, 1, 32)), net.normal(1, 64, 32), net.normal(1, 64, 64)
    tasks, counts = autosched.extract_tasks(net.model(net.RNN(x, w, r, hidden_size=64)))
    cold = {count: task.weight_bytes for task, count in zip(tasks, counts) if "dense" in task.desc}
    assert cold[50] == 0 and cold[1] >= w.nbytes + r.nbytes
