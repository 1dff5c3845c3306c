"""ONNX's own node tests, from the installed onnx package."""

import functools
import warnings

import numpy as np
import onnx

from autosched.frontend.errors import UnsupportedModel
from autosched.frontend.load import graphs


@functools.cache
def node_cases():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        return {case.name: case for case in collect_testcases(None)}


def _array(data):
    return onnx.numpy_helper.to_array(data) if isinstance(data, onnx.TensorProto) else data


def arguments(case):
    """`params`, the other inputs, and the expected outputs. Only what settles shapes and axes goes into `params`."""
    [(inputs, outputs)] = case.data_sets
    feed = {info.name: _array(data) for info, data in zip(case.model.graph.input, inputs)}
    params = {}
    if "only known at run time" in refusal(case.model, {}):
        params = {name: data for name, data in feed.items() if isinstance(data, np.ndarray | np.generic)}
        for name in list(params):
            fewer = {other: data for other, data in params.items() if other != name}
            params = params if "only known at run time" in refusal(case.model, fewer) else fewer
    return params, {name: data for name, data in feed.items() if name not in params}, list(map(_array, outputs))


def _shapes(model, params):
    """Only cases with sequences leave dimensions open."""
    dims = [dim for info in model.graph.input if info.name not in params for dim in info.type.tensor_type.shape.dim]
    return {dim.dim_param: 1 for dim in dims if dim.dim_param}


def refusal(model, params):
    try:
        next(graphs(model, params, _shapes(model, params), None))
    except UnsupportedModel as error:
        return str(error)
    return ""
