import numpy as np
import pytest

import autosched
from autosched.frontend.errors import ModelError
from autosched.frontend.load import graphs
from support.models import assert_close
from support.plans import interpret, lower

pytestmark = pytest.mark.long

torch = pytest.importorskip("torch", reason="importing PyTorch modules needs the torch extra")
pytest.importorskip("onnxscript", reason="PyTorch's exporter needs onnxscript")


@pytest.fixture
def module():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Conv1d(3, 8, 3), torch.nn.BatchNorm1d(8), torch.nn.Dropout(), torch.nn.GELU())


def test_a_module_is_imported_for_inference_in_buckets_and_left_as_it_was(module):
    buckets = [{"input": (2, 3, 10)}, {"input": (4, 3, 7)}]
    plans = [lower(graph) for graph in graphs(module, None, buckets, np.zeros((2, 3, 10), np.float32))]
    assert module.training
    for plan, bucket in zip(plans, buckets, strict=True):
        x = torch.randn(bucket["input"])
        assert_close(interpret(plan, {"input": x.numpy()}), [module.eval()(x).detach().numpy()])


def test_a_module_with_typical_sizes_runs_at_others(module):
    with pytest.warns(UserWarning):
        net = autosched.compile(module, example_inputs=torch.zeros(2, 3, 10), typical={"input": (2, 3, 10)})
    x = torch.randn(5, 3, 23)
    assert_close(net.run({"input": x.numpy()}), [module.eval()(x).detach().numpy()])


class Assigning(torch.nn.Module):
    def forward(self, a, rest):
        result = a - 2 * rest[0]
        result[..., 0] = 0
        return result


def test_one_example_may_stand_for_several_inputs_and_a_slice_may_be_assigned():
    example, a, b = torch.randn(3, 2, 4, generator=torch.Generator().manual_seed(0))
    [graph] = graphs(Assigning(), None, None, (example, [example]))
    feed = {node.op.name: each.numpy() for node, each in zip(graph.inputs, (a, b), strict=True)}
    assert_close(interpret(lower(graph), feed), [Assigning()(a, [b]).numpy()])


@pytest.mark.parametrize(
    ("example", "message"), [(None, "needs example_inputs"), (np.zeros(5, "float32"), "could not export")]
)
def test_missing_or_unfit_example_inputs_are_explained(module, example, message):
    with pytest.raises(ModelError, match=message):
        next(graphs(module, None, None, example))


class SelfAttention(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.attention, self.norm = torch.nn.MultiheadAttention(16, 2, batch_first=True), torch.nn.LayerNorm(16)

    def forward(self, x):
        return torch.nn.functional.gelu(self.norm(x + self.attention(x, x, x)[0]))


@pytest.mark.filterwarnings("ignore")  # the exporter's, that it is deprecated and that it traces
@pytest.mark.parametrize("opset", [14, 20])
def test_a_file_from_the_older_exporter_is_imported(opset, tmp_path):
    torch.manual_seed(0)
    layer = SelfAttention().eval()
    x = torch.randn(1, 5, 16)
    torch.onnx.export(layer, (x,), tmp_path / "layer.onnx", input_names=["x"], dynamo=False, opset_version=opset)
    [graph] = graphs(tmp_path / "layer.onnx", None, None, None)
    assert_close(interpret(lower(graph), {"x": x.numpy()}), [layer(x).detach().numpy()])


class Named(torch.nn.Module):
    def forward(self, x):
        return {"add": x * 2 + 1 - x, "nothing": None, "parts": [x.sin(), x.cos()], "x": x * 3}


def test_outputs_keep_their_names_and_tensors_pass_in_and_out():
    x, out = torch.randn(2, 3, requires_grad=True), torch.empty(2, 3)
    program = torch.export.export(Named(), (x,), dynamic_shapes=({0: torch.export.Dim("rows")},))
    for net in (autosched.compile(Named(), example_inputs=x), autosched.compile(program)):
        assert [each.name for each in net.outputs][:3] == ["add", "parts.0", "parts.1"]
        assert_close(net.run({"x": x}, out={"add": out})[1:2], [x.sin().detach().numpy()])
        torch.testing.assert_close(out, x.detach() + 1)
    assert net.run({"x": torch.ones(3, 5).T})[0].shape == (5, 3)


def test_a_model_of_transformers_keeps_the_fields_of_its_result():
    transformers = pytest.importorskip("transformers", reason="its results are a kind of their own")
    config = transformers.BertConfig(hidden_size=8, num_hidden_layers=1, num_attention_heads=2, intermediate_size=8)
    [graph] = graphs(transformers.BertModel(config), None, None, {"input_ids": torch.ones(1, 3, dtype=torch.int64)})
    assert [name for name, _ in graph.outputs] == ["last_hidden_state", "pooler_output"]
