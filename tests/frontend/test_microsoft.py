"""ONNX Runtime's own operators, against ONNX Runtime."""

import numpy as np
import onnx
import pytest

import autosched
from autosched.frontend.errors import ModelError, UnsupportedModel
from support.models import Net, assert_close, by_onnxruntime
from support.plans import evaluate_model


def finished(net, *outputs):
    """Its last node is ONNX Runtime's."""
    net.nodes[-1].domain = "com.microsoft"
    model = net.model(*outputs)
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    return model


def check(operator, inputs, outputs=1, kept=None, **attributes):
    """A tuple is the shape of a random input, and a list that of random weights."""
    net = Net()
    operands = [None if x is None else net.normal(*x) / 3 if isinstance(x, list) else net.input(x) for x in inputs]
    results = getattr(net, operator)(*operands, outputs=outputs, **attributes)
    results = [results] if outputs == 1 else [results[n] for n in kept or range(outputs)]
    model = finished(net, *results)
    assert_close(evaluate_model(model, net.feed), by_onnxruntime(model, net.feed, optimise=False))


@pytest.mark.parametrize(
    ("activation", "values"), [("Relu", None), ("LeakyRelu", [0.2]), ("Clip", [-0.5, 1.0]), ("HardSigmoid", [0.3, 0.4])]
)
def test_a_convolution_has_its_sum_and_its_activation(activation, values):
    inputs = [(1, 4, 7, 7), [6, 2, 3, 3], [6], (1, 6, 7, 7)]
    check("FusedConv", inputs, activation=activation, activation_params=values, group=2, pads=[1] * 4)


@pytest.mark.parametrize("settings", [{"activation": "Tanh"}, {"activation": "LeakyRelu", "activation_alpha": 0.3}])
def test_a_gemm_has_its_activation(settings):
    check("FusedGemm", [(3, 5), [4, 5], [4]], transB=1, alpha=0.5, **settings)


@pytest.mark.parametrize("flags", ["", "transA", "transB transBatchB", "transBatchA", "transA transBatchA transB"])
def test_a_product_has_its_transposes(flags):
    check("FusedMatMul", [(3, 3, 3, 3), (3, 3, 3, 3)], alpha=0.7, **dict.fromkeys(flags.split(), 1))


@pytest.mark.parametrize(
    ("name", "bias"), [("Gelu", 0), ("BiasGelu", 1), ("FastGelu", 0), ("FastGelu", 1), ("QuickGelu", 0)]
)
def test_the_gelus(name, bias):
    check(name, [(2, 3, 8), *[[8]] * bias])


def test_norms_give_the_sum_before_them_too():
    check("SkipLayerNormalization", [(2, 3, 8), (2, 3, 8), [8], [8], [8]], 4, [0, 3])
    check("SkipLayerNormalization", [(2, 3, 8), (3, 8), [8]], epsilon=0.1)
    check("SkipSimplifiedLayerNormalization", [(2, 3, 8), (2, 3, 8), [8], [8]], 4, [0, 3], epsilon=1e-5)


IDS, PADDING = np.int32([[3, 1, 4, 1, 5], [2, 6, 0, 0, 0]]), np.int32([[1] * 5, [1, 1, 0, 0, 0]])


def test_embeddings_give_each_samples_length():
    check("EmbedLayerNormalization", [IDS, IDS % 2, [7, 8], [9, 8], [2, 8], [8], [8], PADDING], 3)
    check("EmbedLayerNormalization", [IDS, None, [7, 8], [9, 8], None, [8], [8], PADDING, IDS[::-1].copy()], 2)


MASKS = [None, np.int32([5, 2]), np.int32([5, 4, 1, 0]), PADDING, np.tril(np.ones((2, 5, 5), np.int32))]


@pytest.mark.parametrize("mask", MASKS, ids=lambda mask: str(np.shape(mask)))
def test_attention_takes_every_kind_of_mask(mask):
    check("Attention", [(2, 5, 6), [6, 28], [28], mask], num_heads=2, qkv_hidden_sizes=[8, 8, 12])
    if np.shape(mask) != (4,):
        check("MultiHeadAttention", [(2, 5, 8), (2, 5, 8), (2, 5, 12), [28], mask], num_heads=2, scale=0.3)


def test_attention_looks_back_at_its_past():
    check("Attention", [(2, 3, 6), [6, 24], [24], None, (2, 2, 2, 4, 4)], 2, num_heads=2, unidirectional=1)
    check("Attention", [(2, 3, 6), [6, 24], [24], None, None, (1, 2, 3, 3)], num_heads=2)
    past = [(2, 2, 4, 4)] * 2
    check("MultiHeadAttention", [*[(2, 3, 8)] * 3, None, None, (2, 1, 3, 7), *past], 3, num_heads=2, unidirectional=1)
    check("MultiHeadAttention", [(2, 3, 8), *past, [24]], num_heads=2)


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embeddings(interleaved):
    check("RotaryEmbedding", [(2, 5, 16), IDS.astype(np.int64), [9, 4], [9, 4]], interleaved=interleaved)
    settings = {"interleaved": interleaved, "num_heads": 3, "rotary_embedding_dim": 4}
    check("RotaryEmbedding", [(2, 3, 5, 8), np.int64([2]), [9, 2], [9, 2]], **settings)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"do_rotary": 1},
        {"do_rotary": 1, "rotary_interleaved": 1},
        {"local_window_size": 2, "softcap": 1.5},
        {"smooth_softmax": 1},
    ],
    ids=str,
)
@pytest.mark.parametrize(("batch", "new", "held"), [(2, 4, 0), (2, 1, 5), (1, 3, 5)])
def test_grouped_queries_follow_each_samples_own_length(batch, new, held, settings):
    lengths = np.int32([held + new - 1, held + new - 1 - 2 * bool(held)][:batch])
    tables = [[12, 8], [12, 8]] * ("do_rotary" in settings)
    rest = [*[(batch, 2, held, 16)] * 2, lengths, np.array(held + new, np.int32), *tables]
    heads = {"num_heads": 4, "kv_num_heads": 2, **settings}
    check("GroupQueryAttention", [(batch, new, 64), (batch, new, 32), (batch, new, 32), *rest], 3, **heads)
    check("GroupQueryAttention", [(batch, new, 128), None, None, *rest], 3, **heads)


def test_what_is_not_supported_is_named_and_wrong_types_are_refused():
    net = Net()
    model = finished(net, net.Attention(net.input((1, 3, 4)), net.normal(4, 12), num_heads=2, do_rotary=1))
    with pytest.raises(UnsupportedModel, match="`do_rotary` is not supported"):
        autosched.extract_tasks(model)
    net = Net()
    model = finished(net, net.FusedMatMul(net.input((3, 4)), np.ones((4, 2), np.int32)))
    with pytest.raises(ModelError, match="do not have the types"):
        autosched.extract_tasks(model)
