"""Running a lowered network with the NumPy evaluator in place of generated code."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from autosched.frontend.load import graphs
from autosched.graph.lower import lower
from autosched.te.evaluate import evaluate


def plan_of(model, params=None, shapes=None):
    [graph] = graphs(model, params, shapes, None)
    return lower(graph)


def interpret(plan, inputs, variant="direct"):
    """Tasks see memory exactly as their code would: an address, and the strides in their definition."""
    memory = {storage: np.array(inputs[storage.name], order="C").reshape(-1) for storage in plan.inputs}

    def block(storage):
        if storage not in memory:
            poison = np.full(storage.nbytes, 0xFF, np.uint8).view(storage.dtype)
            memory[storage] = poison if storage.data is None else storage.data.flatten()
        return memory[storage]

    def array(arg, buffer):
        if isinstance(arg, np.ndarray):
            return arg
        assert 0 <= arg.byte_offset <= arg.storage.nbytes - buffer.nbytes
        start = block(arg.storage)[arg.byte_offset // buffer.itemsize :]
        return as_strided(start, buffer.shape, [stride * buffer.itemsize for stride in buffer.strides])

    for call in plan.calls:
        definition = call.task.variants.get(variant, call.task.definition)
        *operands, result = (array(*pair) for pair in zip(call.args, definition.args, strict=True))
        [result[...]] = evaluate(definition, operands)
    return [block(storage).reshape(storage.shape) for storage in plan.outputs]


def evaluate_model(model, feed, params=None):
    return interpret(plan_of(model, params), feed)


def descriptions(model):
    return [call.task.desc for call in plan_of(model).calls]


def keys(model):
    return [call.task.key for call in plan_of(model).calls]
