"""A hash of all that a compiled network depends on."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numpy as np

import autosched
from autosched.process.imports import OWN_FOLDER, OWN_PACKAGES
from autosched.runtime.device_arrays import on_host

_PLAIN = (type(None), bool, int, float, str, range, np.generic)
_SHIPPED = (".py", ".model")


class Unhashable(Exception):
    """A pipe can be read only once, and what a function does cannot be told from outside."""


def key_of(*parts: Any) -> str:
    """A `Path` stands for its file's contents."""
    digest = hashlib.sha256(_code())
    for piece in _pieces(parts):
        digest.update(b"%d:" % len(piece))
        digest.update(piece)
    return digest.hexdigest()


def _pieces(thing: Any) -> Iterator[Any]:
    yield type(thing).__name__.encode()
    if isinstance(thing, _PLAIN):
        yield repr(thing).encode()
    elif isinstance(thing, bytes):
        yield thing
    elif isinstance(thing, Path):
        if not thing.is_file():
            raise Unhashable
        with open(thing, "rb") as file:
            yield hashlib.file_digest(file, "sha256").digest()
    elif isinstance(thing, np.ndarray) and not thing.dtype.hasobject:
        yield from (
            f"{thing.dtype} {thing.shape}".encode(),
            np.ascontiguousarray(thing).reshape(-1).view(np.uint8).data,
        )
    elif type(thing).__name__ in ("ModelProto", "GraphProto"):  # Protobuf writes no message of more than 2 GiB.
        yield from _pieces([(field.name, each) for field, each in thing.ListFields()])
    elif hasattr(thing, "SerializeToString"):
        yield thing.SerializeToString(deterministic=True)
    elif hasattr(thing, "__dlpack__") and not isinstance(thing, np.ndarray):
        yield from _pieces(on_host("A parameter", thing))
    elif isinstance(thing, Mapping | list | tuple) or hasattr(thing, "MergeFrom"):
        yield b"%d" % len(thing)
        yield from (
            piece for each in (thing.items() if isinstance(thing, Mapping) else thing) for piece in _pieces(each)
        )
    else:
        raise Unhashable


@cache
def _code() -> bytes:
    """Installed from a repository, the code changes without its version."""
    facts = [autosched.__version__, llvmlite.__version__, np.__version__]
    for package in OWN_PACKAGES:
        for folder, inner, names in os.walk(OWN_FOLDER / package):
            inner[:] = sorted(set(inner) - {"__pycache__"})
            statuses = (os.stat(f"{folder}/{name}") for name in sorted(names) if name.endswith(_SHIPPED))
            facts += (f"{each.st_size} {each.st_mtime_ns}" for each in statuses)
    return " ".join(facts).encode()
