"""The files of an export, and how each is told from a user's file of the same name. Every release has these marks."""

import os
from contextlib import suppress
from typing import BinaryIO

from autosched.files import Recogniser, starts_with
from autosched.runtime.memory import ALIGNMENT

_SHARED = {"windows": "{}.dll", "darwin": "lib{}.dylib"}
_IN_EVERY_LIBRARY = b"the weights are damaged, or were exported with another library"


def shared_library(name: str, system: str) -> str:
    return _SHARED.get(system, "lib{}.so").format(name)


def exported_files(folder: str, name: str, system: str) -> dict[str, Recogniser]:
    """By their names, in the order in which the user gets them."""
    header = starts_with(b"/* A neural network, compiled by autosched for ")
    wrapper = starts_with(b'"""Runs the library that lies beside this file and bears its name.')
    libraries = dict.fromkeys((f"lib{name}.a", shared_library(name, system)), _holds(_IN_EVERY_LIBRARY))

    def weights(file: BinaryIO) -> bool:
        """They have no mark, so they are recognised by the other exported files beside them."""
        others = {f"{name}.h": header, f"{name}.py": wrapper, **libraries}
        whole_lines = file.seek(0, os.SEEK_END) % ALIGNMENT == 0
        return whole_lines and any(_is(os.path.join(folder, other), ours) for other, ours in others.items())

    return {
        f"{name}.h": header,
        f"{name}.py": wrapper,
        "example.c": starts_with(b"/* Runs the first bucket, and prints its median latency."),
        f"{name}.weights": weights,
        **libraries,
        **({f"{name}.lib": _holds(f"{name}_open_memory".encode())} if system == "windows" else {}),
    }


def _holds(mark: bytes) -> Recogniser:
    return lambda file: mark in file.read()


def _is(path: str, ours: Recogniser) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return ours(file)
    return False
