"""Branches, loops, sequences and optionals, against ONNX Runtime."""

import copy
import pickle
import signal
import sys

import numpy as np
import pytest

import autosched
from autosched.errors import ArgumentError
from autosched.frontend.errors import UnsupportedModel
from autosched.frontend.load import graphs
from support import controlled
from support.models import Net, assert_close, by_onnxruntime, parsed
from support.plans import plan_of, quickly_compiled


def matches(model, *feeds):
    net = quickly_compiled(model)
    for feed in feeds:
        assert_close(net.run(feed), by_onnxruntime(model, feed))
    return net


def stepping(nodes, steps=4):
    return parsed(f"float[{steps}, 3] x, float[3] s", "a, b", nodes)


SCAN = """a, b = Scan<num_scan_inputs = 1, scan_input_directions = [1], scan_output_axes = [-1], body = step
    (float[3] h, float[3] row) => (float[3] next, float[3] out) {
        t = Mul(h, row) u = Tanh(t) next = %s(u, s) out = Neg(t) }>(s, x)"""
LOOP = """most = Constant<value = int64 {4}>() yes = Constant<value = bool {1}>()
    last = Constant<value = int64 {2}>()
    a, b = Loop<body = step (int64 i, bool c, float[3] h) => (bool again, float[3] next, float[3] out) {
        row = Gather(x, i) next = Mul(h, row) out = Add(next, s) top = ReduceMax<keepdims = 0>(h) n = Cast<to = 7>(top)
        again = Less(%s, last) }>(most, yes, s)"""


@pytest.mark.parametrize("nodes", [SCAN % "Add", LOOP % "i", LOOP % "n"], ids=["scan", "counted", "until"])
def test_a_body_reads_its_states_and_what_is_outside_it(nodes):
    matches(stepping(nodes), *({"x": Net().normal(4, 3), "s": np.float32(s)} for s in ([1, -2, 3], [1, 1, 0], [0] * 3)))


def test_a_scan_takes_any_number_of_steps():
    feeds = ({"x": Net().normal(steps, 3), "s": np.float32([1, -2, 3])} for steps in (1, 513, 2, 5000))
    net = matches(stepping(SCAN % "Add", "n"), *feeds)
    last, rows = net.run({"x": np.zeros((0, 3), "f"), "s": np.float32([1, -2, 3])})
    assert last.tolist() == [1, -2, 3] and rows.shape == (3, 0)


def test_an_operator_in_a_body_is_refused_once_and_by_name():
    with pytest.raises(UnsupportedModel, match=r"own\.Op") as caught:
        plan_of(stepping(SCAN % "own.Op"))
    assert len(str(caught.value).splitlines()) == 3


def test_sizes_and_steps_follow_the_data_also_after_saving(tmp_path):
    net = matches(model := controlled.collector(), *controlled.FEEDS)
    net.save(tmp_path / "saved")
    for other in (autosched.load(tmp_path / "saved"), pickle.loads(pickle.dumps(net))):
        for feed in controlled.FEEDS:
            assert_close(other.run(feed), by_onnxruntime(model, feed))
    assert all(each.seconds >= 0 for each in net.profile(controlled.FEEDS[0], runs=2))


def test_states_may_swap_grow_and_shrink_in_nested_loops():
    model = parsed(
        "float[n] x, int64 steps",
        "a, b",
        """one = Constant<value = int64[1] {1}>() end = Constant<value = int64[1] {9223372036854775807}>()
        a, b = Loop<body = outer (int64 i, bool c, float[?] p, float[?] q) => (bool d, float[?] r, float[?] t) {
            d = Identity(c) t = Slice(p, one, end)
            r = Loop<body = inner (int64 j, bool e, float[?] u) => (bool f, float[?] v) {
                f = Identity(e) k = Cast<to = 1>(j) w = Add(x, k) v = Concat<axis = 0>(w, u) }>(i, "", q)
        }>(steps, "", x, x)""",
    )
    matches(
        model, *({"x": Net().normal(n), "steps": np.array(steps)} for n, steps in ((3, 6), (1, 0), (40, 3), (2, -1)))
    )


def test_steps_that_give_different_shapes_are_an_error():
    nodes = """zero = Constant<value = int64 {0}>() one = Constant<value = int64 {1}>()
        y = Loop<body = step (int64 i, bool c) => (bool d, int64[?] row) {
            d = Identity(c) n = Add(i, one) row = Range(zero, n, one) }>(steps, "")"""
    net = quickly_compiled(parsed("int64 steps", "y", nodes))
    with pytest.raises(ArgumentError, match="different shapes"):
        net.run({"steps": np.array(2)})
    assert net.run({"steps": np.array(1)})[0].tolist() == [[0]]


@pytest.mark.skipif(sys.platform == "win32", reason="it needs an interval timer")
@pytest.mark.parametrize("most", ['""', "most"])
def test_an_interrupt_ends_a_loop_that_never_would(most):
    nodes = f"""y = Loop<body = step (int64 i, bool c, float[2] h) => (bool d, float[2] next) {{
        d = Identity(c) next = Neg(h) }}>({most}, "", x)"""
    net = quickly_compiled(parsed("float[2] x, int64 most", "y", nodes))
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
        with pytest.raises(KeyboardInterrupt):
            net.run({"x": np.ones(2, "f"), "most": np.array(2**63 - 1)})
    finally:
        signal.signal(signal.SIGVTALRM, before)


BRANCH = "y = If<then_branch = a () => (float[?] p) { %s }, else_branch = b () => (float[?] q) { %s }>(c)"


def test_a_branch_runs_and_is_checked_only_where_it_is_taken():
    nodes = BRANCH % ("i = Constant<value = int64[2] {0, 4}>() p = Gather(x, i)", "q = Concat<axis = 0>(x, x)")
    feeds = [{"x": Net().normal(n), "c": np.array(c)} for n, c in ((5, True), (2, False), (0, False), (2, True))]
    net = matches(parsed("float[n] x, bool c", "y", nodes), *feeds[:-1])
    with pytest.raises(ArgumentError, match="index 4"):
        net.run(feeds[-1])


def test_a_branch_that_does_not_fit_the_shapes_is_an_error_only_where_it_is_taken():
    nodes = BRANCH % ("s = Constant<value = int64[1] {7}>() p = Reshape(x, s)", "q = Neg(x)")
    net = matches(parsed("float[3] x, bool c", "y", nodes), {"x": np.ones(3, "f"), "c": np.array(False)})
    with pytest.raises(ArgumentError, match="cannot reshape"):
        net.run({"x": np.ones(3, "f"), "c": np.array(True)})


def test_branches_of_different_ranks_take_the_side_of_most_sizes():
    nodes = """s = Shape<start = 1>(x) one = Constant<value = int64[1] {1}>() c = Equal(s, one)
        y = If<then_branch = a () => (p) { p = Squeeze(x, one) }, else_branch = b () => (q) { q = Neg(x) }>(c)"""
    net = matches(parsed("float[2, n] x", "y", nodes), {"x": np.ones((2, 3), "f")})
    with pytest.raises(ArgumentError, match="rank"):
        net.run({"x": np.ones((2, 1), "f")})


def arrays(*lengths):
    return [Net(seed=n).normal(n, 2) for n in lengths]


@pytest.mark.parametrize("position", [0, 1, -1, -2])
def test_a_sequence_is_edited_at_positions_that_the_data_name(position):
    nodes = """more = SequenceInsert(s, x, i) fewer = SequenceErase(more, i) a = SequenceAt(more, i)
        n = SequenceLength(fewer) b = ConcatFromSequence<axis = 0>(fewer)"""
    model = parsed("seq(float[?, 2]) s, float[n, 2] x, int64 i", "seq(float) more, a, n, b", nodes)
    matches(model, *({"s": arrays(*each), "x": arrays(4)[0], "i": np.array(position)} for each in ((1, 3), (2, 0, 5))))


def test_a_position_outside_a_sequence_and_a_list_of_other_things_are_errors():
    net = quickly_compiled(parsed("seq(float[?, 2]) s, int64 i", "y", "y = SequenceAt(s, i)"))
    for items, position, cause in (
        (arrays(1, 2), 2, "outside"),
        (arrays(1, 2), -3, "outside"),
        ([], 0, "outside|at least"),
        ([np.ones((2, 3), "f")], 0, "declared shape"),
        ([np.ones((2, 2))], 0, "list of float32 arrays"),
    ):
        with pytest.raises(ArgumentError, match=cause):
            net.run({"s": items, "i": np.array(position)})


def test_an_open_dimension_is_split_mapped_and_stacked():
    nodes = """rows = SplitToSequence<axis = 1, keepdims = 0>(x)
        mapped = SequenceMap<body = f (float[2] r) => (float[2] t) { t = Mul(r, r) }>(rows)
        y = ConcatFromSequence<axis = -1, new_axis = 1>(mapped)"""
    matches(parsed("float[2, n] x", "y", nodes), *({"x": Net().normal(2, n)} for n in (1, 300, 2)))


def test_a_tensor_is_split_into_any_number_of_given_lengths():
    model = parsed("float[2, n] x, int64[k] lengths", "seq(float) y", "y = SplitToSequence<axis = 1>(x, lengths)")
    net = matches(model, *({"x": Net().normal(2, sum(n)), "lengths": np.int64(n)} for n in ([2, 0, 3], [4], [1] * 70)))
    for lengths in ([2, 2], [6, -1], [-1, 6], []):
        with pytest.raises(ArgumentError, match="do not make up"):
            net.run({"x": Net().normal(2, 5), "lengths": np.int64(lengths)})


def test_pieces_of_one_constant_length_have_a_known_shape():
    """As in PyTorch's `repeat_interleave`."""
    nodes = """n = Shape(x) ones = ConstantOfShape<value = int64[1] {1}>(n) pieces = SplitToSequence(x, ones)
        piece = SequenceAt(pieces, i) y = ConstantOfShape(piece)"""
    matches(parsed("int64[n] x, int64 i", "y", nodes), {"x": np.int64([2, 5, 3]), "i": np.array(1)})


APPENDS = {
    "twice": "t = Concat<axis = 0>(h, x) y = Concat<axis = 0>(t, x)",
    "two at once": "y = Concat<axis = 0>(h, x, x)",
    "in one branch": BRANCH % ("p = Concat<axis = 0>(h, x)", "q = Identity(h)"),
    "in both": BRANCH % ("p = Concat<axis = 0>(h, x)", "t = Neg(x) q = Concat<axis = 0>(h, t, x)"),
}


@pytest.mark.parametrize("how", APPENDS)
def test_a_step_that_appends_does_not_copy_what_is_there(how):
    nodes = f"""three = Constant<value = int64 {{3}}>()
        all = Loop<body = step (int64 i, bool e, float[?] h) => (bool f, float[?] y) {{
            f = Identity(e) rest = Mod(i, three) c = Cast<to = 9>(rest) {APPENDS[how]} }}>(steps, "", first)"""
    model = parsed("float[3] x, float[n] first, int64 steps", "all", nodes)
    feeds = (
        {"x": Net().normal(3), "first": np.ones(n, "f"), "steps": np.array(k)} for n, k in ((2, 50), (0, 1), (1, 0))
    )
    matches(model, *feeds)
    [graph] = graphs(model, None, None, None)
    in_loop = [segment for segment, loops in zip(graph.segments, graph.control.loops) if loops]
    [(_, whole)] = graph.outputs
    assert not any(str(whole.size) in str(edge.size) for segment in in_loop for _, edge in segment.outputs)


def test_an_optional_input_may_be_none():
    nodes = """c = OptionalHasElement(o)
        y = If<then_branch = a () => (float[?] p) { v = OptionalGetElement(o) p = Add(v, x) },
               else_branch = b () => (float[?] q) { q = Neg(x) }>(c)
        same = Identity(o)"""
    net, x = quickly_compiled(parsed("optional(float[n]) o, float[n] x", "y, same", nodes)), np.float32([1, 2])
    assert_close(net.run({"o": None, "x": x}), [-x, None])
    assert_close(copy.copy(net).run({"o": x, "x": x}), [2 * x, x])
