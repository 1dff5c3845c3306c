"""Checking the arrays that a caller gives to a network."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from autosched.errors import ArgumentError, AutoschedError
from autosched.runtime.device_arrays import Array, DeviceArray, may_overlap
from autosched.runtime.network.image import Bucket, TensorInfo
from autosched.te.dim import is_fixed

Inputs = Mapping[str, Any]
Outputs = Sequence[Any] | Mapping[str, Any]
"""Arrays: NumPy's, or on a GPU any that speak DLPack."""


def checked_state(bucket: Bucket, given: Inputs) -> dict[int, np.ndarray]:
    """By the inputs' positions."""
    positions, arrays = {bucket.inputs[each.input].name: each.input for each in bucket.state}, {}
    for name, array in given.items():
        if name not in positions:
            raise ArgumentError(
                f"{name!r} is not state. That is {listing([bucket.inputs[n] for n in positions.values()])}."
            )
        if not isinstance(array, np.ndarray | np.generic):
            raise ArgumentError(f"The state {name!r} must be a NumPy array, not {type(array).__name__}.")
        wanted = bucket.inputs[positions[name]]
        if array.ndim != len(wanted.shape) or any(is_fixed(a) and a != b for a, b in zip(wanted.shape, array.shape)):
            raise ArgumentError(
                f"The state {name!r} must have the shape {list(wanted.shape)}, not {list(array.shape)}."
            )
        arrays[positions[name]] = np.asarray(checked(wanted, array))
    return arrays


def checked(wanted: TensorInfo, array: object) -> Array:
    if not isinstance(array, np.ndarray | np.generic | DeviceArray):
        raise ArgumentError(f"The input {wanted.name!r} must be a NumPy array, not {type(array).__name__}.")
    if array.dtype != wanted.dtype:
        raise ArgumentError(
            f"The input {wanted.name!r} must be {wanted.dtype}, not {array.dtype}. Use .astype({wanted.dtype!r})."
        )
    if isinstance(array, DeviceArray) and not array.flags.carray:
        raise ArgumentError(f"The input {wanted.name!r} is on the GPU, so it must be contiguous. Make a copy that is.")
    return array if isinstance(array, DeviceArray) else np.asarray(array)


def contiguous(array: Array) -> Any:
    if isinstance(array, DeviceArray):
        return array
    ready = np.asarray(array, order="C")
    return ready if ready.flags.aligned else ready.copy()


def checked_outputs(
    wanted: Sequence[TensorInfo], out: Outputs, inputs: Sequence[Array], adopt: Callable[[str, Any], Any]
) -> dict[int, Array]:
    """By position."""
    names = [each.name for each in wanted]
    if isinstance(out, Mapping) and set(out) <= set(names):
        given = {names.index(name): array for name, array in out.items()}
    elif isinstance(out, list | tuple) and len(out) == len(names):
        given = dict(enumerate(out))
    else:
        raise ArgumentError(f"out must be a list with an array for each of {listing(wanted)}, or map some to arrays.")
    given = {n: adopt(names[n], array) for n, array in given.items()}
    for n, array in given.items():
        fits = isinstance(array, Array) and array.shape == wanted[n].shape and array.dtype == wanted[n].dtype
        if not (fits and array.flags.carray):
            raise ArgumentError(f"out needs a writable, contiguous array for {listing([wanted[n]])}.")
        if any(may_overlap(array, each) for each in (*inputs, *(b for m, b in given.items() if m < n))):
            raise ArgumentError(
                f"The array for {names[n]!r} overlaps an input or an output. Give it memory of its own."
            )
    return given


def no_memory(purpose: str, tensors: Sequence[TensorInfo]) -> AutoschedError:
    return AutoschedError(f"There is not enough memory {purpose} {listing(tensors)}. Use smaller shapes.")


def listing(tensors: Sequence[TensorInfo]) -> str:
    return ", ".join(f"{name!r} {dtype}{list(shape)}" for name, shape, dtype in tensors) or "no inputs"
