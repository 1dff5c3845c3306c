"""ONNX import. Each module here converts one family of operators."""
