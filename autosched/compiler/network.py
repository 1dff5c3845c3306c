"""The network that users hold: running, timing, saving, loading and exporting it."""

import os
from pathlib import Path
from typing import Any

from autosched.backends.cpu.runtime_support import runtime_support
from autosched.errors import ArgumentError
from autosched.runtime.network.executor import Executor, Inputs
from autosched.runtime.network.file import Parts, from_bytes, image_of, pieces_of, read, write
from autosched.runtime.network.remote import run_remote
from autosched.runtime.network.stream import Stream
from autosched.runtime.timings import Timings
from autosched.target.cores import usable_cores
from autosched.target.hardware import MAX_CORES


class Network(Executor):
    """What `compile` and `load` give. Any number of threads may run it at once."""

    _declared: dict[str, Any]
    """What its model says of itself, if it comes from `compile`."""

    def benchmark(self, inputs: Inputs | None = None, *, runner: Any = None) -> Timings:
        """Time `run`, by default on made-up inputs for the first bucket; here, or on a `runner`'s machine."""
        return super().benchmark(inputs) if runner in (None, "local") else run_remote(self, runner, inputs)[1].timings

    def stream(self, initial: Inputs | None = None) -> Stream:
        """Runs in which the outputs that `state=` names feed their inputs. It has `run(inputs)` and `reset()`.

        What `initial` does not give starts at zero, and empty along an open dimension that no other input has.
        """
        return Stream(self, initial)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write code and weights into one file, for `autosched.load`. An older file stays whole until then."""
        write(pieces_of(self._image), path)

    def export(self, folder: str | os.PathLike[str], *, name: str = "network", force: bool = False) -> list[Path]:
        """Write libraries, a C header, the weights, an example and a Python wrapper, and give their paths.

        `name` is that of the files, and the prefix of the C functions. A file of one of those names that no export
        wrote is replaced only with `force`.
        """
        from autosched.runtime.export.folder import export

        return export(self._image, folder, name, force)

    def __reduce__(self) -> tuple[Any, ...]:
        return unpickle, (b"".join(pieces_of(self._image)), self._threads)


def load(path: str | os.PathLike[str], *, threads: int | None = None) -> Any:
    """The `Network` or the `Kernel` that `save` wrote. The file is a program: load only one that you trust.

    `threads` is by default the number that it was compiled for, or the cores that this process may use if fewer.
    """
    if threads is not None and (type(threads) is not int or not 1 <= threads <= MAX_CORES):
        raise ArgumentError(f"threads must be a whole number from 1 to {MAX_CORES}, not {threads!r}.")
    if "kernel" in (parts := read(path))[0]:
        from autosched.backends.build import rebuilt

        return rebuilt(parts, threads)
    return of_parts(parts, threads)


def of_parts(parts: Parts, threads: int | None) -> Network:
    image = image_of(parts, runtime_support)
    return Network(image, threads or min(image.hardware.num_cores, usable_cores()))


def unpickle(saved: bytes, threads: int) -> Network:
    """Pickles name this function, so it keeps its name and its place."""
    return of_parts(from_bytes(saved), min(threads, usable_cores()))
