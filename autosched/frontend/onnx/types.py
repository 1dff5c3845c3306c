"""Element types."""

import onnx

from autosched.frontend.errors import Unsupported
from autosched.te.dtype import DTYPES, DType


def dtype_of(element: int) -> DType:
    """Of any ONNX element type, supported or not."""
    if element == onnx.TensorProto.STRING:
        return DType("string")
    try:
        return DType(onnx.helper.tensor_dtype_to_np_dtype(element).name)
    except KeyError:
        return DType(f"number {element}")


def element_of(declared: onnx.TypeProto) -> DType:
    """Of a tensor, or of those in a sequence or an optional."""
    for kind in ("sequence_type", "optional_type"):
        if declared.HasField(kind):
            return element_of(getattr(declared, kind).elem_type)
    return dtype_of(declared.tensor_type.elem_type)


def carrier_of(dtype: DType) -> DType:
    """Integers of under 8 bits are computed as bytes."""
    return DType(f"{dtype.kind}8") if dtype.is_integer and dtype.bits < 8 else dtype


def supported(dtype: DType) -> DType:
    if dtype not in DTYPES:
        raise Unsupported(f"the type {dtype} is not supported")
    return dtype
