import numpy as np
import onnx
import pytest

import autosched
from support.models import Net, assert_close

pytestmark = pytest.mark.filterwarnings("ignore::autosched.records.errors.RecordWarning")


@pytest.fixture
def model():
    net = Net()
    rows = net.Gather(net.normal(9, 4), net.input(np.int64([[1, 2]]), ["batch", None]))
    model = onnx.shape_inference.infer_shapes(net.model(net.Relu(rows), net.Shape(rows)))
    onnx.helper.set_model_props(model, {"rate": "22050"})
    model.model_version = 3
    return model


def test_it_answers_as_onnxruntime_does_also_from_the_cache(model, tmp_path, monkeypatch):
    runtime = pytest.importorskip("onnxruntime", reason="the answers to compare with come from onnxruntime")
    monkeypatch.setenv("AUTOSCHED_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("AUTOSCHED_CACHE_GIB")
    options, data = runtime.SessionOptions(), model.SerializeToString()
    options.intra_op_num_threads = 1
    theirs = runtime.InferenceSession(data, options)
    for _ in range(2):
        ours = autosched.InferenceSession(data, sess_options=options, providers=["CPUExecutionProvider"])
        for a, b in zip(
            ours.get_inputs() + ours.get_outputs(), theirs.get_inputs() + theirs.get_outputs(), strict=True
        ):
            assert (a.name, a.type, a.shape) == (b.name, b.type, b.shape)
        assert all(getattr(theirs.get_modelmeta(), name) == x for name, x in vars(ours.get_modelmeta()).items())
        for names in (None, [], [each.name for each in ours.get_outputs()][::-1]):
            feed = {"x0": [[1, 8, 0], [2, 2, 5]]}
            assert_close(ours.run(names, input_feed=feed, run_options=None), theirs.run(names, feed))
        assert ours.get_provider_options() == theirs.get_provider_options()
        assert ours.get_providers() == theirs.get_providers() and "1 core" in repr(ours.network)


def test_mistakes_are_named_and_a_gpu_that_is_not_used_is_too(model):
    with pytest.warns(UserWarning, match='target="cuda"'):
        session = autosched.InferenceSession(model, None, [("CUDAExecutionProvider", {})], [{}])
    for names, feed, words in (
        (["logits"], {"x0": [[1]]}, "output_names"),
        (None, {"x0": [[1], [2, 3]]}, "tensor.int64"),
        (None, {"x0": np.int32([[1]])}, "must be int64"),
        (None, {}, "takes 'x0'"),
    ):
        with pytest.raises(autosched.AutoschedError, match=words):
            session.run(names, feed)
