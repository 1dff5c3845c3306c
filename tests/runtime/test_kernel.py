import os
import pickle
import sys
import threading

import numpy as np
import pytest

from autosched import te
from autosched.errors import ArgumentError, AutoschedError
from autosched.te.definition import define
from support.children import run_script
from support.definitions import matmul
from support.kernels import kernel_of

M, N, K = 96, 200, 130
RNG = np.random.default_rng(0)
X, W = (RNG.integers(-4, 5, shape).astype("float32") for shape in [(M, K), (K, N)])  # whole numbers add up exactly


@pytest.fixture(scope="module", params=[True, False], ids=["checked in Python", "checked natively"])
def kernel(request):
    """A kernel with no constant to pack has its arguments checked in native code, after its first call."""
    kernel = kernel_of(matmul(M, N, K, constant=request.param), "llvm -num-cores=2")
    result(kernel, X, W)
    return kernel


def result(kernel, *inputs):
    kernel(*inputs, out := np.full((M, N), np.nan, "float32"))
    return out


def shifted(array, offset):
    copy = np.zeros(array.nbytes + offset, np.uint8)[offset:].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def read_only(array):
    return np.broadcast_to(array, array.shape)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, w, y: (x, w), r"takes 3 arrays \(x, w, y\), not 2"),
        (lambda x, w, y: (), "not 0"),
        (lambda x, w, y: (x, w, y, y), "not 4"),
        (lambda x, w, y: (x, None, y), "not NoneType"),
        (lambda x, w, y: (x[None], w, y), "x must be"),
        (lambda x, w, y: (x, w, y[0]), "y must be"),
        (lambda x, w, y: (x, w, y[:-1]), "y must be"),
        (lambda x, w, y: (x.view("int32"), w, y), "not int32"),
        (lambda x, w, y: (x.tolist(), w, y), "x must be a NumPy array, not list"),
        (lambda x, w, y: (x, w[1:], y), r"w must be float32\[130, 200\], not float32\[129, 200\]"),
        (lambda x, w, y: (x.astype("float64"), w, y), "not float64"),
        (lambda x, w, y: (x.astype(x.dtype.newbyteorder()), w, y), "x must be float32"),
        (lambda x, w, y: (np.asfortranarray(x), w, y), "x is not laid out as declared"),
        (lambda x, w, y: (x[::-1], w, y), "ascontiguousarray"),
        (lambda x, w, y: (x, w, read_only(y)), "y is read-only"),
        (lambda x, w, y: (y.ravel()[-M * K :].reshape(M, K), w, y), "y overlaps x"),
    ],
)
def test_a_wrong_argument_is_named_and_nothing_is_written(kernel, change, message):
    out = np.full((M, N), 7, "float32")
    with pytest.raises(ArgumentError, match=message):
        kernel(*change(X, W, out))
    assert (out == 7).all()


def test_later_calls_are_checked_and_run_without_python(kernel, monkeypatch):
    bound, block = kernel.bind(w=W), np.zeros(M * (K + N), "float32")
    x, out = block[: M * K].reshape(M, K), block[M * K :].reshape(M, N)
    bound(x, out)
    monkeypatch.setattr(bound, "_prepare", None)
    x[...] = X
    references = sys.getrefcount(x), sys.getrefcount(out)
    bound(x, out)
    assert np.array_equal(out, X @ W) and (sys.getrefcount(x), sys.getrefcount(out)) == references
    assert np.array_equal(result(bound, pickle.loads(pickle.dumps(-X))), -X @ W)


def test_an_overlap_of_one_element_is_seen_on_either_side(kernel):
    block = np.zeros(M * (K + N) - 1, "float32")
    for x, out in [(block[: M * K], block[-M * N :]), (block[-M * K :], block[: M * N])]:
        with pytest.raises(ArgumentError, match="overlaps"):
            kernel(x.reshape(M, K), W, out.reshape(M, N))


def test_a_subclass_of_array_is_an_array(kernel):
    assert np.array_equal(result(kernel, X.view(np.memmap), W), X @ W)


def test_ranks_of_zero_and_extents_of_one_have_no_stride_to_check():
    x = te.placeholder((1, 3, 1))
    first, out = kernel_of(define([x, te.compute((), lambda: x[0, 2, 0])])), np.empty((), "float32")
    for row in X[:3]:
        first(np.lib.stride_tricks.as_strided(row, (1, 3, 1), (40, 4, 12)), out)
        assert out == row[2]


@pytest.mark.parametrize("offset", [1, 4, 36])
def test_arrays_need_no_alignment(kernel, offset):
    kernel(shifted(X, offset), shifted(W, offset), out := shifted(np.zeros((M, N), "float32"), offset))
    assert np.array_equal(out, X @ W)


def test_inputs_may_be_read_only_and_the_same_array():
    square = kernel_of(matmul(8, 8, 8, constant=False))
    x, out = read_only(X[:8, :8].copy()), np.empty((8, 8), "float32")
    square(x, x, out)
    assert np.array_equal(out, x @ x)


def test_a_constant_that_is_not_bound_is_read_anew_in_each_call(kernel):
    w = W.copy()
    assert np.array_equal(result(kernel, X, w), X @ W)
    w += 1
    assert np.array_equal(result(kernel, X, w), X @ (W + 1))


def test_binding_copies_and_leaves_the_original_kernel_alone(kernel):
    w = np.asfortranarray(W)
    bound = kernel.bind(w=w)
    w[...] = 0
    assert np.array_equal(result(bound, X), X @ W)
    assert np.array_equal(result(bound.bind(x=2 * X)), 2 * X @ W)
    assert np.array_equal(result(kernel.bind(x=X), -W), -X @ W)


def test_only_a_free_input_of_the_right_type_can_be_bound(kernel):
    for arrays, message in [({"y": X @ W}, "no input 'y' to bind, only x, w"), ({"w": X}, "w must be")]:
        with pytest.raises(ArgumentError, match=message):
            kernel.bind(**arrays)
    with pytest.raises(ArgumentError, match="only x"):
        kernel.bind(w=W).bind(w=W)


def test_an_input_may_have_any_name():
    x = te.placeholder(3, name="self")
    kernel_of(define([x, te.compute(3, lambda i: x[i] + 1)])).bind(self=np.ones(3, "float32"))(out := np.empty(3, "f"))
    assert out.tolist() == [2, 2, 2]


def test_a_strided_output_keeps_its_gaps():
    x = te.placeholder((3, 5))
    y = te.compute((3, 5), lambda i, j: x[i, j] + 1)
    whole = np.zeros((3, 8), "float32")
    kernel_of(define([x, y], strides={y: (8, 1)}))(np.ones((3, 5), "float32"), whole[:, 2:7])
    assert whole.tolist() == [[0, 0, 2, 2, 2, 2, 2, 0]] * 3


def test_a_bad_index_spoils_only_its_own_call():
    x, k = te.placeholder(3), te.placeholder(1, "int64")
    gather, out = kernel_of(define([x, k, te.compute(1, lambda i: x[k[i]])])), np.empty(1, "float32")
    for good in (1, 2):
        with pytest.raises(ArgumentError, match="out of range"):
            gather(X[0, :3], np.array([1 << 40]), out)
        gather(X[0, :3], np.array([good]), out)
        assert out == X[0, good]


def test_indices_are_right_beyond_two_to_the_31():
    """The input's pages are never touched, but for those that are read."""
    rows, columns = 5, (1 << 30) + 3
    x, k = te.placeholder((rows, columns), "uint8"), te.placeholder(rows, "int32")
    outputs = [te.compute((rows, 40), lambda i, j: x[i, columns - 40 + j]), te.compute(rows, lambda i: x[i, k[i]])]
    big, picks = np.zeros((rows, columns), np.uint8), np.arange(columns - rows, columns, dtype="int32")
    big[:, -40:] = np.arange(200).reshape(rows, 40)
    ends, picked = np.empty((rows, 40), np.uint8), np.empty(rows, np.uint8)
    kernel_of(define([x, k, *outputs]))(big, picks, ends, picked)
    assert np.array_equal(ends, big[:, -40:]) and np.array_equal(picked, big[range(rows), picks])


def test_eight_threads_share_a_kernel(kernel):
    bound, right = kernel.bind(w=W), []

    def work(factor):
        right.append(all(np.array_equal(result(bound, factor * X), wanted * factor) for _ in range(40)))

    wanted, threads = X @ W, [threading.Thread(target=work, args=(n,)) for n in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert right == [True] * 8


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_that_is_forked_while_other_threads_load_and_run_kernels_can_do_both():
    script = """
import os, signal, threading
import numpy as np
from autosched.backends.build import compile_schedule
from autosched.runtime.kernel import Kernel, Origin
from autosched.search.policy.default import default_schedule
from autosched.target import Target
from autosched.task import Task
from support.definitions import matmul

hardware = Target("llvm -num-cores=2").hardware
module = compile_schedule(default_schedule(Task(matmul(128, 128, 128)), hardware), hardware)
x = np.ones((128, 128), "float32")

def works():
    Kernel(module, 2, Origin(*[None] * 5))(x, x, out := np.empty_like(x))
    return (out == 128).all()

def keep_working():
    while running:
        works()

running, thread = True, threading.Thread(target=keep_working)
thread.start()
for _ in range(30):
    if os.fork() == 0:
        signal.alarm(10)
        os._exit(0 if works() else 1)
    if status := os.wait()[1]:
        break
running = False
print(status)
"""
    assert run_script(script) == "0\n"


def test_a_kernel_for_another_machine_shows_its_source_and_says_why_it_cannot_run():
    foreign = kernel_of(matmul(M, N, K), "llvm -mtriple=aarch64-linux-android")
    assert "fmla" in foreign.get_source("asm") and "define void" in foreign.get_source()
    with pytest.raises(AutoschedError, match="the code is for aarch64"):
        result(foreign, X, W)
    with pytest.raises(ArgumentError, match='"ll" or "asm"'):
        foreign.get_source("c")


def test_benchmark_runs_the_kernel_and_gives_each_calls_time(kernel):
    timings = kernel.benchmark(X, W, out := np.empty((M, N), "float32"))
    assert np.array_equal(out, X @ W)
    assert len(timings.results) >= 5
    assert 0 < min(timings.results) <= min(timings.median, timings.mean) <= max(timings.results)
