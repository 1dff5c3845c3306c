"""Running a lowered network: with the NumPy evaluator, or as generated code."""

import functools

import numpy as np
from numpy.lib.stride_tricks import as_strided

from autosched.backends.build import compile_schedule
from autosched.compiler.link import link
from autosched.compiler.sizes import for_typical_sizes
from autosched.frontend.load import graphs
from autosched.graph.lower import lower_buckets
from autosched.search.policy.evolution import Evolution
from autosched.search.space.derivation import derive
from autosched.target import Setting, Target
from autosched.te.evaluate import evaluate
from support.cost_samples import estimate


def plan_of(model, params=None, shapes=None):
    [graph] = graphs(model, params, shapes, None)
    return lower(graph)


def lower(graph):
    return lower_buckets([graph])[0]


def interpret(plan, inputs, variant="direct"):
    """Tasks see memory exactly as their code would: an address, and the strides in their definition."""
    memory = {allocation: np.array(inputs[allocation.name], order="C").reshape(-1) for allocation in plan.inputs}

    def block(allocation):
        if allocation not in memory:
            poison = np.full(allocation.nbytes, 0xFF, np.uint8).view(allocation.dtype)
            memory[allocation] = poison if allocation.data is None else allocation.data.flatten()
        return memory[allocation]

    def array(arg, buffer):
        if isinstance(arg, np.ndarray):
            return arg
        assert 0 <= arg.byte_offset <= arg.allocation.nbytes - buffer.nbytes
        start = block(arg.allocation)[arg.byte_offset // buffer.itemsize :]
        return as_strided(start, buffer.shape, [stride * buffer.itemsize for stride in buffer.strides])

    for call in plan.calls:
        definition = call.task.variants.get(variant, call.task.definition)
        *operands, result = (array(*pair) for pair in zip(call.args, definition.args, strict=True))
        [result[...]] = evaluate(definition, operands)
    return [block(allocation).reshape(allocation.shape) for allocation in plan.outputs]


def quickly_compiled(model, params=None):
    """As `autosched.compile`, without the search for default schedules, which would take most of a test's time."""
    return linked(plan_of(model, params))


def linked(plan):
    hardware = Target("llvm -num-cores=2").hardware
    [plan] = for_typical_sizes([plan], [dict.fromkeys(plan.dims, 4)], []) if plan.control or plan.roles else [plan]
    return link([plan], quick_modules(plan, hardware), hardware)


def quick_modules(plan, hardware):
    return {call.task: _module(call.task, call.task.definition.symbols, hardware) for call in plan.calls}


@functools.cache
def _module(task, symbols, hardware):
    sketch = derive(task, hardware)[0]
    population = Evolution(Setting(hardware, 0), estimate, np.random.default_rng(0)).sample(sketch, 8)
    return compile_schedule(sketch.schedule(population.rows[0]), hardware)


def evaluate_model(model, feed, params=None):
    plan = plan_of(model, params)
    return linked(plan).run(feed) if plan.control else interpret(plan, feed)


def descriptions(model):
    return [call.task.desc for call in plan_of(model).calls]


def keys(model):
    return [call.task.key for call in plan_of(model).calls]
