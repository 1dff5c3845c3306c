"""Small models with state, and what a stream of one should give."""

import numpy as np
import onnx

from autosched.compiler.link import link
from autosched.compiler.sizes import for_typical_sizes
from autosched.frontend.load import graphs
from autosched.graph.lower import lower_buckets
from autosched.target import Target
from support.models import Net, by_onnxruntime, parsed
from support.plans import quick_modules

WORDS, WIDTH = 200, 64


def plan_with(model, state="auto", precision=None, shapes=None):
    return lower_buckets(graphs(model, None, shapes, None, state=state), precision=precision)


def compiled(model, state="auto", shapes=None):
    """Quickly: with the likeliest schedules."""
    hardware, plans = Target("llvm -num-cores=2").hardware, plan_with(model, state, shapes=shapes)
    plans = for_typical_sizes(plans, [dict.fromkeys(plans[0].dims, 4)], [])
    return link(plans, {task: x for plan in plans for task, x in quick_modules(plan, hardware).items()}, hardware)


def renamed(model, names):
    for info in (*model.graph.input, *model.graph.output):
        info.name = names.get(info.name, info.name)
    for ends in (ends for node in model.graph.node for ends in (node.input, node.output)):
        ends[:] = [names.get(name, name) for name in ends]
    return model


def decoder(cache="float32", last_row=False):
    """One layer, in which two heads of queries share each of two of keys. Its tied table is written twice."""
    net, element = Net(), onnx.helper.np_dtype_to_tensor_dtype(np.dtype(cache))
    ids = net.input(np.int64([[1]]), ["batch", "new"])
    pasts = [net.input(np.zeros((1, 2, 0, 16), cache), ["batch", 2, "held", 16]) for _ in range(2)]
    x = net.Gather(table := net.normal(WORDS, WIDTH), ids)

    def heads(count):
        product = net.MatMul(x, net.normal(WIDTH, 16 * count) / 8)
        return net.Transpose(net.Reshape(product, np.int64([0, 0, count, 16])), perm=[0, 2, 1, 3])

    def repeated(each):
        twice = net.Expand(net.Unsqueeze(net.Cast(each, to=1), np.int64([2])), np.int64([1, 1, 2, 1, 1]))
        return net.Reshape(twice, np.int64([0, 4, -1, 16]))

    presents = [net.Concat(past, net.Cast(heads(2), to=element), axis=2) for past in pasts]
    scores = net.MatMul(heads(4), net.Transpose(repeated(presents[0]), perm=[0, 1, 3, 2]))
    mixed = net.Transpose(net.MatMul(net.Softmax(net.Mul(scores, 0.25)), repeated(presents[1])), perm=[0, 2, 1, 3])
    y = net.Add(x, net.MatMul(net.Reshape(mixed, np.int64([0, 0, WIDTH])), net.normal(WIDTH, WIDTH) / 8))
    logits = net.MatMul(y, table.T.copy())
    logits = net.Gather(logits, np.int64(-1), axis=1) if last_row else logits
    model, names = net.model(logits, *presents), {ids: "input_ids", logits: "logits"}
    for part, past, present, info in zip(("key", "value"), pasts, presents, model.graph.output[1:]):
        names |= {past: f"past_key_values.0.{part}", present: f"present.0.{part}"}
        info.type.tensor_type.elem_type = element
    return renamed(model, names)


def pieces(batch=2, lengths=(5, 1, 1, 40, 1, 3)):
    rng = np.random.default_rng(0)
    return [{"input_ids": rng.integers(WORDS, size=(batch, length))} for length in lengths]


def empty_cache(batch=2, dtype="float32"):
    return {f"past_key_values.0.{part}": np.zeros((batch, 2, 0, 16), dtype) for part in ("key", "value")}


def filtering():
    """A recurrent cell, and a window of the last samples. Its state is neither first nor last, nor in one order."""
    return parsed(
        "float[b, 3] h, float[b, n] x, float[b, 2] tail",
        "float[b, 2] next_tail, float[b, ?] y, float[b, 3] next_h",
        """
        from = Constant<value = int64[1] {-2}>() to = Constant<value = int64[1] {99999}>()
        one = Constant<value = int64[1] {1}>() both = Concat<axis = 1>(tail, x) next_tail = Slice(both, from, to, one)
        total = ReduceSum(both, one) sum = Add(h, total) next_h = Tanh(sum) mean = ReduceSum(h, one) y = Add(both, mean)
        """,
    )


def hoarding():
    """It keeps the positive numbers that it has seen, so the data say how its state grows."""
    return parsed(
        "float[n] x, float[m] seen",
        "float[1] y, float[?] all",
        """
        zero = Constant<value = float {0}>() positive = Greater(x, zero) kept = Compress(x, positive)
        all = Concat<axis = 0>(seen, kept) y = ReduceSum(all)
        """,
    )


FILTER_STATE = {"h": "next_h", "tail": "next_tail"}


def by_hand(model, feeds, state, pairs=None):
    """The outputs that are not state, of each run in ONNX Runtime."""
    pairs = pairs or {name: name.replace("past_key_values", "present") for name in state}
    for feed in feeds:
        outputs = dict(zip((each.name for each in model.graph.output), by_onnxruntime(model, feed | state)))
        state = {past: outputs.pop(present) for past, present in pairs.items()}
        yield list(outputs.values())


def cases():
    """Each kind of state: a model, its pairs, runs, and the state at first."""
    rng, zeros = np.random.default_rng(0), lambda *shape: np.zeros(shape, np.float32)
    sounds = [{"x": rng.standard_normal((3, n), np.float32)} for n in (4, 1, 7, 2)]
    numbers = [{"x": np.float32(each)} for each in ([-1], [1, -2, 3], [], np.arange(-5, 300), [2])]
    return {
        "cache": (decoder(), "auto", pieces(), empty_cache()),
        "filter": (filtering(), FILTER_STATE, sounds, {"h": zeros(3, 3), "tail": zeros(3, 2)}),
        "hoard": (hoarding(), {"seen": "all"}, numbers, {"seen": zeros(0)}),
    }


def expected(model, state, feeds, initial):
    return list(by_hand(model, feeds, initial, None if state == "auto" else state))
