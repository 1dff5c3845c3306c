import numpy as np
import onnx
import pytest

from autosched import AutoschedError, networks
from support.models import assert_close, by_onnxruntime
from support.plans import evaluate_model, plan_of


@pytest.mark.parametrize("name", ["mobilenet", "mobilenet_v2", "resnet18", "resnet50"])
def test_a_classifier_is_valid_onnx_whose_result_depends_on_the_image(name):
    model = getattr(networks, name)(2, image_shape=(3, 32, 40))
    onnx.checker.check_model(model)
    feed = {"input": np.random.default_rng(0).standard_normal((2, 3, 32, 40), dtype=np.float32)}
    [logits] = by_onnxruntime(model, feed)
    assert_close(evaluate_model(model, feed), [logits])
    assert np.abs(logits[0] - logits[1]).max() > 0.01 * np.abs(logits).max()


def test_both_layouts_are_the_same_seeded_network():
    image = np.random.default_rng(0).standard_normal((1, 32, 24, 3))
    last = networks.mobilenet(layout="NHWC", dtype="float64", image_shape=(32, 24, 3))
    first = networks.mobilenet(dtype="float64", image_shape=(3, 32, 24))
    assert_close(evaluate_model(last, {"input": image}), evaluate_model(first, {"input": image.transpose(0, 3, 1, 2)}))


def test_bert_matches_onnxruntime_with_a_padded_mask():
    model = networks.bert(2, sequence_length=8, layers=1)
    ids, mask = np.arange(16).reshape(2, 8), np.int64([[1] * 8, [1] * 5 + [0] * 3])
    feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids % 2}
    assert_close(evaluate_model(model, feed), by_onnxruntime(model, feed))


def test_resnet18_has_the_arithmetic_of_the_original():
    flops = sum(call.task.definition.flop_ct for call in plan_of(networks.resnet18()).calls)
    assert flops == pytest.approx(3.63e9, rel=0.01)


@pytest.mark.parametrize(
    "arguments", [{"batch_size": 0}, {"layout": "CHW"}, {"dtype": "int8"}, {"image_shape": (8, 8)}]
)
def test_a_wrong_argument_is_named(arguments):
    with pytest.raises(AutoschedError, match=next(iter(arguments))):
        networks.mobilenet(**arguments)
