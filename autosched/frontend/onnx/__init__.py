"""ONNX import. An operator is a function marked with `registry.converts`, in the module of its family."""
