"""Element types."""

import onnx

from autosched.frontend.errors import Unsupported
from autosched.te.ir import DTYPES


def numpy_type(element: int) -> str:
    """NumPy's name of any ONNX type."""
    if element == onnx.TensorProto.STRING:
        return "string"
    try:
        return onnx.helper.tensor_dtype_to_np_dtype(element).name
    except KeyError:
        return f"number {element}"


def supported(dtype: str) -> str:
    if dtype not in DTYPES:
        raise Unsupported(f"the type {dtype} is not supported")
    return dtype
