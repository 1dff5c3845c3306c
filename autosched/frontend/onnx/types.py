"""Element types."""

import onnx

from autosched.frontend.errors import Unsupported
from autosched.te.dtype import DTYPES, DType


def numpy_type(element: int) -> str:
    """NumPy's name of any ONNX type."""
    if element == onnx.TensorProto.STRING:
        return "string"
    try:
        return onnx.helper.tensor_dtype_to_np_dtype(element).name
    except KeyError:
        return f"number {element}"


def supported(dtype: str) -> DType:
    if dtype not in DTYPES:
        raise Unsupported(f"the type {dtype} is not supported")
    return DType(dtype)
