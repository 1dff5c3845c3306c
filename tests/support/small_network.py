"""A network of three tasks, for tests of whole tuning runs."""

import onnx

from support.models import Net


def small_network(path=None, name=None):
    """The model and an input for it. With `name`, the names of all its nodes and tensors end in that."""
    net = Net()
    x = net.Relu(net.Conv(net.input((1, 8, 14, 14)), net.normal(16, 8, 3, 3), net.normal(16), pads=[1] * 4))
    x = net.Flatten(net.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2]))
    model = net.model(net.Tanh(net.MatMul(x, net.normal(784, 40) / 500)))
    if name is not None:
        graph = model.graph
        for each in [graph, *graph.node, *graph.input, *graph.output, *graph.initializer]:
            each.name += name
        for node in graph.node:
            for names in (node.input, node.output):
                names[:] = [each + name for each in names]
    if path is not None:
        onnx.save(model, str(path))
    return model, {key + (name or ""): array for key, array in net.feed.items()}
