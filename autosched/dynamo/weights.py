"""Noticing that a module's weights are no longer those that a network was compiled with."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from autosched.runtime.device_arrays import on_host

_SAMPLES, _MOST_COMPARED = 4, 4096


def can_watch(tensor: Any) -> bool:
    """Not a large buffer that was made in inference mode, such as a cache: its writes are not counted."""
    return not tensor.is_inference() or isinstance(tensor, torch.nn.Parameter) or tensor.numel() <= _MOST_COMPARED


class Watched:
    """Reading all the weights would take as long as a run.

    PyTorch counts the writes to a tensor, but not those through `.data` or NumPy, or to one made in inference mode.
    A few elements show those, as long as they change all of it.
    """

    def __init__(self, tensors: Sequence[Any], has_held: bool) -> None:
        self.has_held = has_held
        """Whether a call has found them unchanged."""
        self._samples = [_sample(each) for each in tensors]
        self._marks = self._marks_of(tensors)

    def holds(self, tensors: Sequence[Any]) -> bool:
        is_same = self._marks_of(tensors) == self._marks
        self.has_held |= is_same
        return is_same

    def unchanged(self, tensors: Sequence[Any]) -> list[bool]:
        return [now == before for now, before in zip(self._marks_of(tensors), self._marks, strict=True)]

    def _marks_of(self, tensors: Sequence[Any]) -> list[tuple[int, int, bytes]]:
        return [(x.data_ptr(), x.is_inference() or x._version, own.tobytes()) for x, own in zip(tensors, self._samples)]


def _sample(tensor: Any) -> np.ndarray:
    """A view, which keeps the memory alive. It starts at an element that is not 0, as most of a pruned layer's are."""
    array = on_host("A weight", tensor)
    if tensor.is_inference() and array.size <= _MOST_COMPARED:
        return array
    stored = array.transpose(np.argsort(np.negative(array.strides), kind="stable"))
    flat = stored.reshape(-1) if stored.flags.c_contiguous else stored[(0,) * (stored.ndim - 1)]
    step = flat.size // _SAMPLES | 1
    return flat[np.argmax(flat[:step] != 0) if flat.size else 0 :: step]
