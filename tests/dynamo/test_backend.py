import gc
import warnings
import weakref

import pytest

import autosched
from autosched import te

pytestmark = pytest.mark.long

torch = pytest.importorskip("torch", reason="torch.compile needs the torch extra")
pytest.importorskip("onnxscript", reason="PyTorch's exporter needs onnxscript")
nn = torch.nn


@pytest.fixture(autouse=True)
def networks(monkeypatch):
    """Those that have been compiled. Leaving a graph to PyTorch is an error, unless a test expects it."""
    from autosched.dynamo import options

    made = []
    monkeypatch.setattr(options, "compile", lambda *a, **k: made.append(autosched.compile(*a, **k)) or made[-1])
    torch._dynamo.reset()
    torch.manual_seed(0)
    with torch.no_grad(), warnings.catch_warnings():
        warnings.filterwarnings("error", "autosched leaves")
        yield made


def compiled(function, dynamic=None, **options):
    return torch.compile(function, backend="autosched", dynamic=dynamic, options=options)


def same(ours, theirs, *args):
    torch.testing.assert_close(ours(*args), theirs(*args), check_stride=True, rtol=1e-4, atol=1e-5)


def test_changed_weights_are_noticed_however_they_change_and_each_module_has_its_own(networks):
    def made():
        return nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU()).eval()

    module, other, x = made(), made(), torch.randn(2, 3, 9, 9).contiguous(memory_format=torch.channels_last)
    call = compiled(lambda module, x: module(x))
    changes = [
        lambda: None,
        lambda: module[0].weight[1, 2, 0, 1].fill_(9),
        lambda: module[0].weight.data.mul_(2),
        lambda: setattr(module[0].bias, "data", torch.ones(8)),
        lambda: module[1].running_mean.add_(1),
    ]
    for count, change in enumerate(changes, 1):
        change()
        for _ in range(2):
            same(call, lambda module, x: module(x), module, x)
        assert len(networks) == count and len(networks[-1].inputs) == 1
    for each in (other, module, other):
        same(call, lambda module, x: module(x), each, x)
    assert len(networks) == len(changes) + 1
    for _ in range(5):  # What keeps changing becomes an input.
        module[0].bias.add_(1)
        same(call, lambda module, x: module(x), module, x)
    assert len(networks) == len(changes) + 3 and len(networks[-1].inputs) == 2


def test_one_network_serves_all_sizes_and_reads_and_writes_the_tensors_own_memory(networks, monkeypatch):
    module = nn.Sequential(nn.Linear(8, 12), nn.LayerNorm(12), nn.Dropout(), nn.GELU()).eval()

    def function(x, scale):
        y = module(x)
        return {"flat": (y * scale).flatten(1), "length": y.shape[1], "mean": y.mean(1)}

    call = compiled(function, dynamic=True)
    for shape in ((3, 5, 8), (2, 40, 8), (7, 2, 8)):
        same(call, function, torch.randn(shape), 0.5)
    same(call, function, torch.randn(2, 3, 8), 3.0)
    [net], seen = networks, []
    monkeypatch.setattr(net, "run", lambda inputs, run=net.run: seen.append((inputs, run(inputs))) or seen[0][1])
    result = call(x := torch.randn(3, 4, 8), 0.5)
    assert seen[0][0]["x"].data_ptr() == x.data_ptr()
    assert result["flat"].data_ptr() in [each.ctypes.data for each in seen[0][1]]


def test_mutations_aliases_and_graph_breaks_keep_their_meaning(networks):
    def function(x, total):
        y = x.t() * 2
        total += y.sum()
        first, rest = y[0], x[1:]
        if total > 0:
            y.add_(1)
        return first, rest, y

    x, totals = torch.rand(4, 6), torch.zeros(2)
    ours, theirs = compiled(function)(x, totals[0]), function(x, totals[1])
    torch.testing.assert_close((ours, totals[0]), (theirs, totals[1]), check_stride=True)
    assert ours[0].data_ptr() == ours[2].data_ptr() and ours[1].data_ptr() == x[1].data_ptr() and networks


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (nn.Linear(3, 3), "gradients"),
        (nn.Dropout(), "random"),
        (lambda x: torch.linalg.svdvals(x + 1), "svd"),
        (torch.fft.rfft, "complex"),
        (lambda x: nn.functional.avg_pool2d(x[None], 2, divisor_override=1), "faithfully"),
    ],
)
def test_what_cannot_be_compiled_stays_in_pytorch_with_one_warning(function, reason, networks):
    call, x = compiled(lambda x: function(x)), torch.randn(3, 3)
    with torch.enable_grad(), pytest.warns(UserWarning, match=reason) as caught:
        for _ in range(2):
            torch.manual_seed(1)
            result = call(x)
        torch.manual_seed(1)
        torch.testing.assert_close(result, expected := function(x))
    assert sum("autosched leaves" in str(each.message) for each in caught) == 1
    assert result.requires_grad == expected.requires_grad and not networks


def test_half_floats_pass_in_inference_mode_and_a_bad_index_is_pytorchs_error(networks):
    with torch.inference_mode():
        table = nn.Embedding(10, 4, dtype=torch.bfloat16)
        same(call := compiled(table), table, torch.tensor([3, 9]))
        with pytest.raises(IndexError):
            call(torch.tensor([3, 10]))
    assert len(networks) == 1


def test_options_tune_once_and_bring_operators(networks, tmp_path):
    @torch.library.custom_op("mine::scaled", mutates_args=())
    def scaled(x: torch.Tensor, by: float) -> torch.Tensor:
        return x * by

    scaled.register_fake(lambda x, by: torch.empty_like(x))
    layer, records = nn.Linear(16, 16), tmp_path / "records.json"
    operators = {"mine.scaled": lambda x, by: te.compute(x.shape, lambda *at: x[at] * by)}
    call = compiled(lambda x: scaled(layer(x), 3.0), tune_s=3, records=records, operators=operators)
    same(call, lambda x: layer(x) * 3, x := torch.randn(4, 16))
    tuned = records.read_bytes()
    layer.bias.add_(1)
    same(call, lambda x: layer(x) * 3, x)
    assert [net.untuned for net in networks] == [[], []] and records.read_bytes() == tuned
    with pytest.raises(Exception, match="no option 'tune'"):
        compiled(lambda x: x + 1, tune=3)(x)


def test_a_network_goes_with_its_module(networks):
    call, module = compiled(lambda module, x: module(x)), nn.Linear(4, 4)
    call(nn.Linear(4, 4), x := torch.ones(2, 4))
    call(module, x)
    alive = weakref.ref(networks.pop())
    del module
    gc.collect()
    assert alive() is None


def test_what_the_exporter_would_change_keeps_its_meaning(networks):
    norms = nn.BatchNorm1d(2), nn.BatchNorm1d(2)

    def function(norm, q, mask, x):
        assert (x < 200).all()
        attended = nn.functional.scaled_dot_product_attention(q, q[:, :1], q[:, :1], mask, enable_gqa=True)
        return (
            attended.permute(2, 0, 1, 3).contiguous().view(3, 16),
            norm(q[0, 0, :, :2]),
            x.log1p() * 1e8,
            x.expm1().clamp(max=1) * 1e8,
            x.logaddexp(x),
        )

    args = torch.randn(1, 2, 3, 8) + 5, torch.tensor([[1, 0, 1], [0, 0, 0], [1, 1, 1]]) > 0, torch.tensor([1e-8, 120])
    torch.testing.assert_close((call := compiled(function))(norms[0], *args), function(norms[1], *args))
    torch.testing.assert_close(*(each.state_dict() for each in norms))
    with pytest.raises((AssertionError, RuntimeError)):
        call(norms[0], *args[:2], args[2] * 2)
    assert networks


def test_a_write_to_a_buffer_of_inference_mode_is_noticed(networks):
    with torch.inference_mode():
        module = nn.Module()
        module.small, module.large = nn.Buffer(torch.zeros(40)), nn.Buffer(torch.zeros(5000))
        call = compiled(function := lambda x: x + module.small.sum() + module.large.sum())
        for buffer in (module.large, module.small, module.large):
            same(call, function, torch.ones(2))
            buffer[7] += 1
        same(call, function, torch.ones(2))


def test_a_first_result_that_is_not_pytorchs_is_not_given():
    @torch.library.custom_op("mine::shifted", mutates_args=())
    def shifted(x: torch.Tensor, w: torch.Tensor | None, b: torch.Tensor, by: float = 2.0) -> torch.Tensor:
        return x + by * b

    shifted.register_fake(lambda x, w, b, by=2.0: torch.empty_like(x))
    x, function = torch.randn(3), lambda x: shifted(x, None, x.cos())
    same(compiled(function, operators={"mine.shifted": lambda x, w, b, by: x + by * b}), function, x)
    with pytest.warns(UserWarning, match="not PyTorch's"):
        same(compiled(function, operators={"mine.shifted": lambda x, w, b, by: x - by * b}), function, x)
