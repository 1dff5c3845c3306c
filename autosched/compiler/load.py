"""From a saved file to a network that runs."""

import os

from autosched.backends.cpu.runtime_support import runtime_support
from autosched.errors import ArgumentError
from autosched.runtime.network.file import from_bytes, read
from autosched.runtime.network.network import Network
from autosched.target.cores import usable_cores
from autosched.target.hardware import MAX_CORES


def load(path: str | os.PathLike[str], *, threads: int | None = None) -> Network:
    """The network that `Network.save` wrote. The file is a program: load only one that you trust.

    `threads` is by default the number that it was compiled for, or the cores that this process may use if fewer.
    """
    if threads is not None and (type(threads) is not int or not 1 <= threads <= MAX_CORES):
        raise ArgumentError(f"threads must be a whole number from 1 to {MAX_CORES}, not {threads!r}.")
    image = read(path, runtime_support)
    return Network(image, threads or min(image.hardware.num_cores, usable_cores()))


def unpickle(saved: bytes, threads: int) -> Network:
    """Pickles name this function, so it keeps its name and its place."""
    return Network(from_bytes(saved, runtime_support), min(threads, usable_cores()))
