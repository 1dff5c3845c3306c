"""State, against ONNX Runtime with the state carried by hand."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import autosched
from autosched.cli.main import main
from autosched.errors import ArgumentError
from autosched.frontend.errors import ModelError
from autosched.runtime.network.remote import run_remote
from support import decoders, devices, gpus
from support.decoders import by_hand, compiled, decoder, empty_cache, expected, pieces, plan_with
from support.models import Net, assert_close, by_onnxruntime

pytestmark = pytest.mark.filterwarnings("ignore:There is no record", "ignore:Assuming")
KINDS = ["cache", "filter", "hoard"]


@pytest.fixture(scope="module")
def net():
    return compiled(decoder())


def assert_streams(stream, feeds, wanted, tolerance=1e-4):
    for feed, outputs in zip(feeds, wanted, strict=True):
        assert_close(stream.run(feed), outputs, tolerance)


@pytest.mark.parametrize("kind", KINDS)
def test_a_stream_carries_its_state_also_after_saving_and_starts_again(kind, tmp_path):
    model, state, feeds, initial = decoders.cases()[kind]
    (net := compiled(model, state)).save(tmp_path / "network")
    for stream in (each.stream() for each in (net, autosched.load(tmp_path / "network"))):
        assert_streams(stream, feeds, wanted := expected(model, state, feeds, initial))
        stream.reset()
        assert_streams(stream, feeds, wanted)


@pytest.mark.parametrize("kind", KINDS)
def test_a_copy_of_a_stream_goes_on_by_itself(kind):
    model, state, feeds, initial = decoders.cases()[kind]
    stream, wanted = compiled(model, state).stream(), expected(model, state, feeds, initial)
    fresh = copy.deepcopy(stream)
    assert_streams(stream, feeds[:2], wanted[:2])
    for each in (twin := copy.copy(stream), stream):
        assert_streams(each, feeds[2:], wanted[2:])
    twin.reset()
    for each in (twin, fresh):
        assert_streams(each, feeds, wanted)


def test_run_still_takes_and_gives_the_state(net):
    rng = np.random.default_rng(0)
    feed = pieces()[0] | {name: rng.standard_normal((2, 2, 3, 16), np.float32) for name in empty_cache()}
    wanted, keys = by_onnxruntime(decoder(), feed), np.empty((2, 2, 8, 16), np.float32)
    assert_close(outputs := net.run(feed, out={"present.0.key": keys}), wanted)
    assert outputs[1] is keys and outputs[2].flags.c_contiguous
    assert_close(pickle.loads(pickle.dumps(net)).run(feed), wanted)
    assert len(net.profile(feed, runs=1)) > 3


def test_a_stream_starts_from_its_own_copy_of_the_initial_state(net):
    keys = np.random.default_rng(0).standard_normal((2, 2, 16, 3), np.float32).swapaxes(2, 3)
    initial = {"past_key_values.0.key": keys}
    wanted = list(by_hand(decoder(), pieces(), initial | {"past_key_values.0.value": np.zeros(keys.shape, "float32")}))
    stream = net.stream(initial)
    keys[...] = 0
    for _ in range(2):
        assert_streams(stream, pieces(), wanted)
        stream.reset()


@pytest.mark.parametrize(
    ("initial", "message"),
    [
        ({"input_ids": np.int64([[1]])}, "'input_ids' is not state"),
        ({"past_key_values.0.key": np.zeros((1, 2, 3, 16))}, "must be float32"),
        ({"past_key_values.0.key": np.zeros((2, 16), np.float32)}, "must have the shape"),
        (empty_cache(1) | {"past_key_values.0.key": np.zeros((1, 2, 3, 16), np.float32)}, "must have one shape"),
        ([1], "must map"),
    ],
)
def test_a_wrong_initial_state_is_named(net, initial, message):
    with pytest.raises(ArgumentError, match=message):
        net.stream(initial)


def test_wrong_inputs_are_named_and_leave_the_state_as_it_was(net):
    wrong = {
        "out of range": {"input_ids": np.full((2, 900), decoders.WORDS)},
        "must be int64": {"input_ids": np.ones((2, 1), np.int32)},
        r"must have the shape \[batch, new\]": {"input_ids": np.ones(2, np.int64)},
        "The stream takes 'input_ids'": pieces()[0] | empty_cache(),
        "must map names": None,
    }
    stream = net.stream()
    with pytest.raises(ArgumentError, match="out of range"):
        stream.run({"input_ids": np.full((7, 1), -999)})
    for feed, outputs in zip(pieces(), by_hand(decoder(), pieces(), empty_cache())):
        for message, each in wrong.items():
            with pytest.raises(ArgumentError, match=message):
                stream.run(each)
        assert_close(stream.run(feed), outputs)
        wrong["batch=3"] = pieces(3)[0]


def test_streams_on_several_threads_do_not_disturb_each_other(net):
    def talk(batch):
        stream = net.stream()
        return [stream.run(feed)[0] for feed in pieces(batch, [3, *[1] * 60])]

    with ThreadPoolExecutor(4) as pool:
        for batch, together in zip(range(1, 9), pool.map(talk, range(1, 9))):
            assert_close(together, talk(batch), 1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_only_attention_touches_the_past_and_reads_each_key_from_where_it_lies(dtype):
    [plan] = plan_with(model := decoder(dtype))
    reading = [call for call in plan.calls if any("held" in str(x.shape) for x in map(_view, call.args))]
    assert [call.task.desc.split()[0] for call in reading] == ["attention"]
    assert {each.allocation for each in reading[0].args if "held" in str(_view(each).shape)} == set(plan.outputs[1:])
    assert_streams(compiled(model).stream(), pieces(), by_hand(model, pieces(), empty_cache(dtype=dtype)), 2e-3)


def _view(arg):
    return arg if isinstance(arg, np.ndarray) else arg.view


def test_only_the_logits_that_an_output_shows_are_computed():
    [plan] = plan_with(model := decoder(last_row=True), shapes={"batch": 1})
    assert plan.calls[-1].task.definition.flop_ct < 3 * decoders.WORDS * decoders.WIDTH
    assert_streams(compiled(model).stream(), pieces(), by_hand(model, pieces(), empty_cache()))


def test_buckets_take_turns_at_one_state():
    net, feeds = compiled(decoder(), shapes={"new": [1, 4]}), pieces(2, [4, 1, 4, 1])
    assert_streams(net.stream(), feeds, by_hand(decoder(), feeds, empty_cache()))


def test_a_token_keeps_its_own_schedule_however_long_the_past():
    tasks = autosched.extract_tasks(decoder(), state="auto", shapes={"batch": 1})[0]
    [token, _] = [task.workload_key for task in tasks if task.desc.startswith("attention")]
    net = autosched.compile(decoder(), state="auto", shapes={"batch": 1})
    feed = pieces(1)[1] | {name: np.zeros((1, 2, 100_000, 16), np.float32) for name in empty_cache()}
    assert token in [layer.workload_key for layer in net.profile(feed, runs=1)]
    assert len(tasks) > len(net.profile(feed, runs=1))


@pytest.mark.parametrize(
    ("precision", "bits", "error"), [(None, 32, 1e-5), ("bfloat16", 16, 0.02), ("int8", 8.5, 0.03), ("int4", 8.5, 0.3)]
)
def test_a_tied_table_is_stored_once_at_each_width(precision, bits, error, monkeypatch):
    monkeypatch.setattr(decoders, "WORDS", 4096)
    settings = {"state": "auto", "shapes": {"batch": 1}, "typical": {"new": 1, "held": 4}}
    net = autosched.compile(model := decoder(), precision=precision, **settings)
    assert net._image.weights.nbytes + net._image.tables.nbytes < 1.3 * 4096 * decoders.WIDTH * bits / 8
    assert_streams(net.stream(), pieces(1), by_hand(model, pieces(1), empty_cache(1)), error)


def grouped_query_attention():
    """With its lengths from the mask, as onnxruntime-genai's builder writes them."""
    net = Net()
    packed, mask = net.input((1, 1, 128), ["batch", "new", 128]), net.input(np.int64([[1]]), ["batch", "total"])
    ids = net.input(np.int64([[1]]), ["batch", "new"])
    pasts = [net.input((1, 2, 0, 16), ["batch", 2, "held", 16]) for _ in range(2)]
    ends = net.Cast(net.Sub(net.ReduceSum(mask, np.int64([1])), np.int64([1])), to=6)
    total = net.Cast(net.Gather(net.Shape(mask), np.int64(1)), to=6)
    y, *presents = net.GroupQueryAttention(
        packed, None, None, *pasts, ends, total, net.normal(64, 8), net.normal(64, 8),
        num_heads=4, kv_num_heads=2, do_rotary=1, outputs=3, domain="com.microsoft",
    )  # fmt: skip
    model = net.model(y, *presents)
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    names = {packed: "packed", mask: "attention_mask", ids: "input_ids"} | dict(zip(pasts, empty_cache()))
    return decoders.renamed(model, names | dict(zip(presents, ("present.0.key", "present.0.value"))))


def test_group_query_attention_appends_in_place_and_refuses_samples_of_unequal_length():
    model, rng, feeds = grouped_query_attention(), np.random.default_rng(0), pieces(2, [5, 1, 1, 1])
    for feed, total in zip(feeds, [5, 6, 7, 8]):
        packed = rng.standard_normal((*feed["input_ids"].shape, 128), np.float32)
        feed |= {"packed": packed, "attention_mask": np.ones((2, total), np.int64)}
    assert [each.axis for each in plan_with(model)[0].state] == [2, 2]
    stream, wanted = compiled(model).stream(), list(by_hand(model, feeds, empty_cache()))
    assert_streams(stream, feeds[:3], wanted[:3])
    for mask, message in ((np.ones((2, 7), np.int64), "attention_mask"), (np.tri(2, 8, 6, np.int64), "out of range")):
        with pytest.raises(ArgumentError, match=message):
            stream.run(feeds[3] | {"attention_mask": mask})
    assert_streams(stream, feeds[3:], wanted[3:])


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ("auto", "pairs past_key_values"),
        ("h", 'state must be "auto"'),
        ({"next_h": "h"}, "'next_h', which is no input"),
        ({"h": "y", "tail": "y"}, "names the output y twice"),
        ({"tail": "next_h"}, r"next_h .* is float32\[b, 3\], so it cannot feed the input tail"),
    ],
)
def test_state_that_does_not_fit_the_model_is_named(state, message):
    with pytest.raises(ModelError, match=message):
        autosched.extract_tasks(decoders.filtering(), state=state)


def test_the_command_takes_state(tmp_path, capsys):
    onnx.save(decoders.filtering(), path := tmp_path / "filter.onnx")
    assert main(["bench", str(path), "--state", "h=next_h", "--state", "tail=next_tail", "--shape", "x=1x4"]) == 0
    assert main(["tasks", str(path), "--state", "auto"]) != 0
    assert "Name the pairs" in capsys.readouterr().err


@pytest.mark.long
@devices.needs_linker
@pytest.mark.parametrize("kind", KINDS)
def test_an_exported_library_keeps_the_state(kind, tmp_path, monkeypatch):
    model, state, feeds, initial = decoders.cases()[kind]
    compiled(model, state).export(tmp_path, name=f"streaming_{kind}")
    monkeypatch.syspath_prepend(tmp_path)
    stream, wanted = __import__(f"streaming_{kind}").Network(), expected(model, state, feeds, initial)
    assert [each.name for each in stream.inputs] == list(feeds[0])
    assert_streams(stream, feeds[:2], wanted[:2])
    for wrong in [np.full((2, 900), 999), np.ones((3, 1), np.int64)] if kind == "cache" else ():
        with pytest.raises(ValueError, match=r"out of range|must have the shape"):
            stream.run({"input_ids": wrong})
    assert_streams(stream, feeds[2:], wanted[2:])
    stream.reset()
    assert_streams(stream, feeds, wanted)


@pytest.mark.long
@devices.needs_linker
def test_a_device_gives_the_grown_state(net):
    feed = pieces()[0] | {name: np.random.default_rng(0).random((2, 2, 3, 16), np.float32) for name in empty_cache()}
    assert_close(run_remote(net, autosched.DeviceRunner("local"), feed)[1].outputs, by_onnxruntime(decoder(), feed))


@pytest.mark.long
@pytest.mark.parametrize(("kind", "precision"), [*((each, None) for each in KINDS), ("cache", "int4")])
def test_state_stays_on_a_gpu(kind, precision):
    model, state, feeds, initial = decoders.cases()[kind]
    net = autosched.compile(model, target=gpus.require("opencl"), state=state, precision=precision)
    assert_streams(net.stream(), feeds, expected(model, state, feeds, initial), 0.3 if precision else 1e-4)
