"""Every one of ONNX's node tests gives the expected values in generated code, or is refused for a documented reason."""

import random
import re

import ml_dtypes
import numpy as np
import onnx
import pytest

from autosched.frontend.onnx.operators import NEWEST_OPSET, OPERATORS
from autosched.te.dtype import DTYPES
from support.models import assert_close, by_onnxruntime, paired
from support.node_cases import LISTED_BY, PASSING, arguments, node_cases, refusal
from support.plans import quickly_compiled

# This one counts the last window's overhang as padding. PyTorch, whose pooling the specification refers to, does not,
# nor does ONNX Runtime. So it is held to ONNX Runtime's values.
DISPUTED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
# These expect NumPy's rounding errors in float32, such as 1.9e-7 for 0. So they are held to its values in float64.
ROUNDED = ("test_dft_inverse", "test_dft_inverse_opset19")
CORRECTED_BY_1_24 = (
    "test_l2normalization_axis_0",
    "test_maxunpool_export_with_output_shape",
    *(f"test_qlinearmatmul_{rank}D_int8_float{bits}" for rank in (2, 3) for bits in (16, 32)),
    "test_resize_downsample_scales_cubic_align_corners",
    "test_resize_downsample_scales_linear_align_corners",
)


def is_documented(line):
    name, reason = re.fullmatch(r"  (\S+) \(.*?\): (.*)\.", line).groups()
    if dtype := re.fullmatch(r"the type (\w+) is not supported", reason):
        return dtype[1] not in DTYPES
    if name == "input":
        return reason.startswith("only tensors")
    return name not in OPERATORS or (OPERATORS[name].limits != "" and "run time" not in reason)


def is_too_new(case):
    """A later onnx may define an operator anew, and keep the names of its cases."""
    return any(each.version > NEWEST_OPSET for each in case.model.opset_import)


QUICK = random.Random(0).sample(sorted(PASSING), 60)


@pytest.mark.parametrize(
    "name", [name if name in QUICK else pytest.param(name, marks=pytest.mark.long) for name in node_cases()]
)
def test_a_case_is_right_or_refused_by_name(name):
    if name in CORRECTED_BY_1_24:
        pytest.importorskip("onnx", "1.24")  # An older one expects other values.
    case = node_cases()[name]
    params, feed, expected = arguments(case)
    if message := refusal(case.model, params):
        if is_too_new(case):
            pytest.skip(f"its opset is newer than {NEWEST_OPSET}")
        assert name not in PASSING, message
        _, *lines, _ = message.splitlines()
        assert lines and all(map(is_documented, lines)), message
        return
    assert name in PASSING or not onnx.__version__.startswith(LISTED_BY), "list it: python -m support.node_cases"
    outputs = quickly_compiled(case.model, params).run(feed)
    if name == DISPUTED:
        assert_close(outputs, by_onnxruntime(case.model, feed), 1e-6)
        return
    if name in ROUNDED:
        exact = np.fft.ifft(feed["x"].astype("float64") @ [1, 1j], axis=1)
        expected = [np.stack([exact.real, exact.imag], -1).astype("float32")]
    if name.startswith("test_bernoulli"):  # The expected draws are those of NumPy's generator.
        assert set(outputs[0].tolist()) <= {0, 1}
        expected = [outputs[0].astype(expected[0].dtype).reshape(expected[0].shape)]
    for got, wanted in paired(outputs, expected):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        if wanted.dtype in ("float16", "bfloat16"):  # The expected values were rounded at every step, and ours once.
            last_places = 2 * float(ml_dtypes.finfo(wanted.dtype).eps)
            np.testing.assert_allclose(got.astype("float32"), wanted.astype("float32"), last_places, case.atol)
        elif wanted.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, rtol=case.rtol, atol=case.atol)
        else:
            np.testing.assert_array_equal(got, wanted)
