"""ONNX Runtime's own operators, `com.microsoft`, in terms of the standard ones. Our own fusion then decides."""

from autosched.frontend.onnx.microsoft import attention, fused, quantized  # noqa: F401 - they register
