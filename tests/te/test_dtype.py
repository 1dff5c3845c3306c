import json
import pickle
import subprocess
import sys

import numpy as np
import pytest

from autosched import te
from autosched.te.dtype import DTYPES


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_type_has_the_kind_and_width_that_numpy_gives_it(dtype):
    numpys = np.dtype(te.placeholder((), dtype).dtype)
    assert (dtype.itemsize, dtype.is_float, dtype.is_integer) == (
        numpys.itemsize,
        numpys.kind == "f" or dtype == "bfloat16",
        numpys.kind in "iu",
    )


@pytest.mark.parametrize("given", ["int16", np.int16, np.dtype("int16")])
def test_a_tensors_type_still_serves_as_a_string(given):
    dtype = te.placeholder((2,), given).dtype
    assert dtype == "int16" and {"int16": 1}[dtype] and dtype.startswith("int")
    assert (f"{dtype}", repr(dtype), json.dumps(dtype)) == ("int16", "'int16'", '"int16"')
    assert np.zeros(1, dtype).dtype == np.int16 and te.placeholder((2,), dtype).dtype == dtype


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_tensors_type_can_be_pickled(protocol):
    copy = pickle.loads(pickle.dumps(te.placeholder((2,)).dtype, protocol))
    assert copy == "float32" and copy.bits == 32


def test_the_package_for_bfloat16_is_loaded_only_when_that_type_is_met():
    source = """
import sys, autosched.runtime.network.file, autosched.measure.loaded, autosched.backends.build
from autosched import te
assert te.placeholder((), "float16").dtype == "float16" and "ml_dtypes" not in sys.modules
assert te.const(1.001, "bfloat16").expr.value == 1
"""
    subprocess.run([sys.executable, "-c", source], check=True)
