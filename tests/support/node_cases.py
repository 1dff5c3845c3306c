"""ONNX's own node tests, from the installed onnx package.

`python -m support.node_cases`, from `tests/`, adds those that are now imported to the list of those that must pass.
"""

import functools
import re
import warnings
from pathlib import Path

import numpy as np
import onnx

from autosched.frontend.errors import UnsupportedModel
from autosched.frontend.load import graphs

_LIST = Path(__file__).with_name("passing_node_cases.txt")
_NEEDS_PARAMS = re.compile(r"in params=|input \(.*\): the type u?int[24] ")
PASSING = frozenset(_LIST.read_text(encoding="ascii").split())
LISTED_BY = ("1.19", "1.24")
"""The versions of onnx whose cases the list holds. Others have cases of their own."""


@functools.cache
def node_cases():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        return {case.name: case for case in collect_testcases(None)}


def _array(data):
    if isinstance(data, list):
        return list(map(_array, data))
    return onnx.numpy_helper.to_array(data) if isinstance(data, onnx.TensorProto) else data


def arguments(case):
    """`params`, the other inputs, and the expected outputs. Only what settles shapes and axes goes into `params`, and
    codes of under 8 bits, which are weights."""
    [(inputs, outputs)] = case.data_sets
    feed = {info.name: _array(data) for info, data in zip(case.model.graph.input, inputs)}
    params = {}
    if _NEEDS_PARAMS.search(refusal(case.model, {})):
        params = {name: data for name, data in feed.items() if isinstance(data, np.ndarray | np.generic)}
        for name in list(params):
            fewer = {other: data for other, data in params.items() if other != name}
            params = params if _NEEDS_PARAMS.search(refusal(case.model, fewer)) else fewer
    return params, {name: data for name, data in feed.items() if name not in params}, list(map(_array, outputs))


def refusal(model, params):
    try:
        next(graphs(model, params, None, None))
    except UnsupportedModel as error:
        return str(error)
    return ""


if __name__ == "__main__":
    imported = {name for name, case in node_cases().items() if not refusal(case.model, arguments(case)[0])}
    _LIST.write_text("".join(f"{name}\n" for name in sorted(PASSING | imported)), encoding="ascii")
