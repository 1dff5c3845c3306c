"""What a command runs a network on: the arrays of `--inputs`, or made-up ones."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from autosched.errors import ArgumentError
from autosched.runtime.network.executor import Executor, Inputs, made_up_inputs, unchecked
from autosched.runtime.network.image import RunResult
from autosched.runtime.network.remote import run_remote
from autosched.te.dtype import BFLOAT16

_ADVICE = "Write it with numpy.savez(path, name=array), with the model's input names."


class Feed:
    def __init__(self, path: str | None) -> None:
        self._path = path
        self.given = None if path is None else _read(path)

    def for_local_run(self, net: Executor) -> tuple[Executor, Inputs]:
        """The network to time, and inputs on which it runs."""
        if self.given is None:
            return unchecked(net), made_up_inputs(net)
        with self._naming_the_file():
            net.run(self.given)
        return net, self.given

    def run_remote(self, net: Executor, runner: Any) -> tuple[Inputs, RunResult]:
        with self._naming_the_file():
            return run_remote(net, runner, self.given)

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except ArgumentError as error:
            if self.given is None:
                raise
            raise ArgumentError(f"{self._path} does not fit the model. {error}") from None


def _read(path: str) -> dict[str, np.ndarray]:
    try:
        with open(path, "rb") as file:
            data = file.read()  # It may be a pipe, in which NumPy cannot seek.
    except (OSError, ValueError) as error:
        raise ArgumentError(f"Cannot read the inputs {path}: {getattr(error, 'strerror', None) or error}.") from None
    if not data:
        raise ArgumentError(f"{path} is empty. {_ADVICE}")
    if data.startswith(np.lib.format.MAGIC_PREFIX):
        raise ArgumentError(f"{path} holds one array without a name, as numpy.save writes it. {_ADVICE}")
    if not data.startswith(b"PK"):
        kind = "a pickle, " * data.startswith(b"\x80")
        raise ArgumentError(f"{path} is {kind}not a file of NumPy arrays. {_ADVICE}")
    try:
        arrays = dict(np.load(io.BytesIO(data)))
    except Exception as error:  # Those of zipfile, zlib and the header's parser have no narrower base.
        cause = "holds pickled objects, not arrays" if "allow_pickle" in str(error) else "is damaged or cut short"
        raise ArgumentError(f"{path} {cause} ({error!r}). {_ADVICE}") from None
    if others := [name for name, each in arrays.items() if not isinstance(each, np.ndarray)]:
        raise ArgumentError(f"{path} is not a file of NumPy arrays: it holds {others[0]!r}. {_ADVICE}")
    return {name: x.view(BFLOAT16) if x.dtype == "V2" else x for name, x in arrays.items()}  # as NumPy saves that type
