import json
import pickle

import numpy as np
import pytest

from autosched import te
from autosched.te.dtype import DTYPES, DType


@pytest.mark.parametrize("dtype", [*DTYPES, DType("float16"), DType("uint64")])
def test_a_type_has_the_kind_and_width_that_numpy_gives_it(dtype):
    numpys = np.dtype(dtype)
    assert (dtype.itemsize, dtype.is_float, dtype.is_integer) == (
        numpys.itemsize,
        numpys.kind == "f",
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
