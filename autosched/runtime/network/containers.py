"""Sequences and optionals among a network's inputs and outputs, which its code sees as plain tensors.

A sequence is a vector with the elements of all its tensors, and then a table with a row for each: where it starts in
that vector, and its shape, filled up with -1. An optional is its value, and then a bool that says whether it has one.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from autosched.errors import ArgumentError
from autosched.runtime.network.image import TensorInfo
from autosched.te.dim import is_fixed

TABLE, PRESENT = "table", "present"
MOST_DIMS = 8


def part_name(name: str, role: str) -> str:
    return f"{name}[{role}]" if role else name


def spread(inputs: Mapping[str, Any], wanted: Sequence[TensorInfo], roles: Sequence[str]) -> dict[str, Any]:
    """With tensors for each list of arrays, and for each `None`. Inputs that are spread already stay as they are."""
    result, owner = dict(inputs), None
    for info, role in zip(wanted, roles):
        owner = owner if role else info
        if not (role and owner and owner.name in inputs) or info.name in inputs:
            continue
        given = inputs[owner.name]
        if role == TABLE:
            result[owner.name], result[info.name] = _packed(owner, () if given is None else given)
        else:
            result[info.name] = np.array(given is not None)
            if result[owner.name] is None:
                result[owner.name] = np.zeros([n if is_fixed(n) else 0 for n in owner.shape], owner.dtype)
    return result


def _packed(info: TensorInfo, items: Any) -> tuple[np.ndarray, np.ndarray]:
    def fits(item: object) -> bool:
        return isinstance(item, np.ndarray | np.generic) and item.dtype == info.dtype and item.ndim <= MOST_DIMS

    if not isinstance(items, list | tuple) or not all(map(fits, items)):
        raise ArgumentError(
            f"The input {info.name!r} must be a list of {info.dtype} arrays, of at most {MOST_DIMS} dimensions."
        )
    table, start = np.full((len(items), 1 + MOST_DIMS), -1, np.int64), 0
    for row, item in zip(table, items):
        row[: 1 + item.ndim], start = (start, *item.shape), start + item.size
    return np.concatenate([np.empty(0, info.dtype), *(item.reshape(-1) for item in items)]), table


def gathered(outputs: Sequence[Any], roles: Sequence[str]) -> list[Any]:
    """The opposite of `spread`."""
    results: list[Any] = []
    for array, role in zip(outputs, roles, strict=True):
        if role == TABLE:
            places = [(start, [n for n in shape if n >= 0]) for start, *shape in np.asarray(array).tolist()]
            data = np.asarray(results.pop())
            results.append([data[start : start + math.prod(shape)].reshape(shape) for start, shape in places])
        elif role == PRESENT:
            results[-1] = results[-1] if np.asarray(array) else None
        else:
            results.append(array)
    return results
