"""Run a definition both ways: by the evaluator, and as a kernel with its default schedule."""

import numpy as np

from autosched.backends.build import build
from autosched.search.policy.default import default_schedule
from autosched.target import Target
from autosched.task import Task


def kernel_of(definition, target="llvm"):
    return build(default_schedule(Task(definition), Target(target).hardware), definition.args, target)


def run_compiled(definition, inputs):
    """Like `evaluate`, for a definition whose outputs come last."""
    outputs = [np.empty(arg.shape, arg.dtype) for arg in definition.args if arg.role == "output"]
    kernel_of(definition)(*inputs, *outputs)
    return outputs
