"""From a model to a graph: importing ONNX models and PyTorch modules."""
