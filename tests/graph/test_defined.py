import numpy as np
import onnx
import pytest

import autosched
from autosched import te
from autosched.cli.main import main
from support.models import Net, assert_close

pytestmark = pytest.mark.filterwarnings("ignore::autosched.records.errors.RecordWarning")


def snake(x, alpha, *, gain):
    return x + te.sin(x * alpha) * te.sin(x * alpha) * gain


def distances(x, centres):
    k = te.reduce_axis((0, x.shape[1]))
    return te.compute((x.shape[0], centres.shape[0]), lambda i, j: te.sum(te.abs(x[i, k] - centres[j, k]), axis=k))


def smooth_and_rank(x, absent):
    assert absent is None
    taps, k = te.table([0.25, 0.5, 0.25]), te.reduce_axis((0, 3))
    smooth = te.compute((*x.shape[:-1], x.shape[-1] - 2), lambda *at: te.sum(x[(*at[:-1], at[-1] + k)] * taps[k], k))
    return smooth, te.argsort(x)


def pick(x, places):
    return te.compute(places.shape, lambda i: x[places[i], 0])


def rowwise(x, y):
    return te.compute(x.shape, lambda i, j: x[i, j] + y[i, j] + i)


OPERATORS = {f"mine.{each.__name__}": each for each in (snake, distances, smooth_and_rank, pick, rowwise)}


def tasks(model):
    return [each.desc for each in autosched.extract_tasks(model, operators=OPERATORS, typical=None)[0]]


def test_an_elementwise_one_is_an_epilogue_and_a_heavy_one_has_its_own():
    net = Net()
    w, alpha, centres = net.normal(8, 6), net.normal(6), net.normal(5, 6)
    bent = net.snake(net.MatMul(net.input((4, 8)), w), alpha, gain=0.5, domain="mine")
    model = net.model(net.Neg(net.distances(bent, centres, domain="mine")))
    assert tasks(model) == ["dense 8→6 ×4 +mine.snake", "mine.distances 4×5 +neg"]
    y = net.feed["x0"] @ w
    expected = -np.abs((y + np.sin(y * alpha) ** 2 / 2)[:, None] - centres).sum(-1)
    assert_close(autosched.compile(model, operators=OPERATORS).run(net.feed), [expected])


def test_several_results_at_open_sizes_from_a_transposed_operand():
    net = Net()
    results = net.smooth_and_rank(net.Transpose(net.input((5, 1, 2), ["n", 1, 2])), None, outputs=2, domain="mine")
    compiled = autosched.compile(net.model(*results), operators=OPERATORS, typical={"n": 9})
    for n in (3, 21):
        x = net.normal(2, 1, n)
        expected = [(x[..., :-2] + 2 * x[..., 1:-1] + x[..., 2:]) / 4, x.argsort(-1)]
        assert_close(compiled.run({"x0": x.T}), expected)
    with pytest.raises(autosched.AutoschedError, match="at least 2"):
        compiled.run({"x0": net.normal(1, 1, 2)})


def test_no_read_leaves_an_operand_unnoticed():
    net = Net()
    x, y, places = net.input((3, 2), ["n", 2]), net.input((3, 2), ["m", 2]), net.input(np.int64([2, 0]))
    model = net.model(net.pick(net.rowwise(x, y, domain="mine"), places, domain="mine"))
    compiled = autosched.compile(model, operators=OPERATORS, typical={"n": 3, "m": 3})
    assert_close(compiled.run(net.feed), [(net.feed[x] + net.feed[y])[[2, 0], 0] + np.float32([2, 0])])
    for change, words in (({y: net.normal(2, 2)}, "past an end"), ({places: np.int64([3, 0])}, "index")):
        with pytest.raises(autosched.AutoschedError, match=words):
            compiled.run(net.feed | change)


def test_nor_before_its_start_or_under_a_condition_on_data_and_scalars_pass():
    def last(x, y):
        return te.compute((4,), lambda i: te.if_then_else(x[x.shape[0] - 4 + i] > -9, y[i], 0))

    net = Net()
    x, y, scale = net.input((5,), ["n"]), net.input((4,), ["m"]), net.input(())
    model = net.model(net.Mul(net.last(x, y, domain="mine"), net.twice(scale, domain="mine")))
    compiled = autosched.compile(model, operators={"mine.last": last, "mine.twice": lambda x: 2 * x})
    assert_close(compiled.run(net.feed), [2 * net.feed[y] * net.feed[scale]])
    for name in (x, y):
        with pytest.raises(autosched.AutoschedError, match="at least 4"):
            compiled.run(net.feed | {name: net.normal(3)})


def test_a_standard_operator_can_be_replaced_and_constants_fold():
    net = Net()
    model = net.model(net.Add(net.Relu(net.input((3,))), net.Relu(np.float32([1, -2, 3]))))
    [result] = autosched.compile(model, operators={"ai.onnx.Relu": lambda x: x * x}).run(net.feed)
    assert_close([result], [net.feed["x0"] ** 2 + np.float32([1, 4, 9])])


@pytest.mark.parametrize(
    ("operators", "words"),
    [
        (None, "define it with operators="),
        ({"f": snake}, "my.domain.Name"),
        ({"mine.f": lambda x: x}, "unexpected keyword argument 'gain'"),
        ({"mine.f": lambda x, gain: 3}, "must return"),
        ({"mine.f": lambda x, gain: []}, "gives 0"),
        ({"mine.f": lambda x, gain: te.compute((4,), lambda i: x[i])}, "reaches 3"),
    ],
)
def test_a_mistake_is_named(operators, words):
    net = Net()
    with pytest.raises(autosched.AutoschedError, match=words):
        autosched.extract_tasks(net.model(net.f(net.input((3,)), gain=1, domain="mine")), operators=operators)


def test_the_command_line_takes_them_from_a_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    net = Net()
    onnx.save(net.model(net.twice(net.input((3,)), domain="mine")), "model.onnx")
    (tmp_path / "mine.py").write_text("operators = {'mine.twice': lambda x: 2 * x}")
    assert main(["tasks", "model.onnx", "--operators", "mine.py"]) == 0 and "mine.twice" in capsys.readouterr().out
