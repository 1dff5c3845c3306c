import copy
import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest

import autosched
from autosched import te

pytestmark = pytest.mark.filterwarnings("ignore::autosched.records.errors.RecordWarning")
RANDOM = np.random.default_rng(0)
W, BIAS, X = (RANDOM.standard_normal(shape, np.float32) for shape in ((8, 5), (5,), (7, 8)))


def dense():
    x, w = te.placeholder((te.var("n"), 8), name="x"), te.placeholder((8, 5), name="w")
    bias, k = te.placeholder((5,), name="bias"), te.reduce_axis((0, 8))
    constants = {"layout_free_placeholders": [w]}
    y = te.compute((x.shape[0], 5), lambda i, j: te.sum(x[i, k] * w[k, j], k, init=bias[j]), "y", attrs=constants)
    return [x, w, bias, y]


@pytest.fixture(scope="module")
def kernel():
    return autosched.SearchTask(dense, typical={"n": 4}).compile()


def test_a_kernel_comes_back_from_a_file_or_a_pickle_with_its_code_and_its_bound_arrays(kernel, tmp_path):
    bound = kernel.bind(w=W)
    bound(X, BIAS, expected := np.empty((7, 5), "float32"))
    np.testing.assert_allclose(expected, X @ W + BIAS, atol=1e-5)
    bound.save(path := tmp_path / "kernel")
    unbound = pickle.loads(pickle.dumps(kernel))
    for each in (autosched.load(path), pickle.loads(pickle.dumps(bound)), copy.deepcopy(bound), unbound.bind(w=W)):
        each(X, BIAS, y := np.empty_like(expected))
        assert np.array_equal(y, expected) and each.get_source("asm") == kernel.get_source("asm")
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(autosched.AutoschedError, match="damaged"):
        autosched.load(path)


@pytest.mark.long
def test_an_exported_kernel_takes_what_is_not_bound(kernel, tmp_path):
    pytest.importorskip("ziglang")
    with pytest.raises(autosched.AutoschedError, match=r"bind\(w="):
        kernel.export(tmp_path)
    kernel.bind(w=W, bias=BIAS).export(tmp_path)
    library = runpy.run_path(str(Path(tmp_path, "kernel.py")))["Network"]()
    for rows in (7, 1):
        np.testing.assert_allclose(library.run({"x": X[:rows]})[0], X[:rows] @ W + BIAS, atol=1e-5)
