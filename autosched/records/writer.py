"""Writing record files. Appending is such that no kill, full disk or second writer harms what is there."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import BinaryIO

from autosched.errors import ArgumentError
from autosched.files import write_output
from autosched.records.errors import RecordError
from autosched.records.format import VERSION, machine_line, task_line, too_new, trial_line
from autosched.records.lock import locked
from autosched.records.paths import FileName, path_of
from autosched.records.record import MeasureInput, MeasureResult, Record
from autosched.records.text import encoding_of, newest_format

_TAIL_BYTES = 256


class RecordToFile:
    """A measure callback that appends every trial to a file. A file that cannot take them is refused at once."""

    def __init__(self, filename: FileName) -> None:
        self.filename = path_of(filename)
        self._path = os.path.abspath(self.filename)
        self._defined: set[object] = set()
        # Where our last write ended, and its last bytes: if they are gone, so are the definitions before them.
        self._end = 0
        self._tail = b""
        self.append([], [])

    def callback(self, policy: object, inputs: Sequence[MeasureInput], results: Sequence[MeasureResult]) -> None:
        self.append(inputs, results)

    def append(self, inputs: Sequence[MeasureInput], results: Sequence[MeasureResult]) -> None:
        if len(inputs) != len(results):
            raise ArgumentError(f"got {len(inputs)} inputs but {len(results)} results; each record needs one of each")
        try:
            with open(self._path, "a+b", buffering=0) as file, locked(file):
                if not file.seekable():
                    raise RecordError(f"cannot append records to {self.filename}, a pipe or a terminal. Name a file.")
                encoding = encoding_of(file, self.filename, to_append=True)
                if inputs:
                    self._append(file, encoding, inputs, results)
                elif (version := newest_format(file, encoding)) > VERSION:
                    raise too_new(self.filename, version)
        except OSError as error:
            raise RecordError(
                f"cannot write records to {self.filename}: {error.strerror or error}. Any records already there are "
                "intact. Name a writable file in a folder that exists and has room."
            ) from None

    def _append(
        self, file: BinaryIO, encoding: str, inputs: Sequence[MeasureInput], results: Sequence[MeasureResult]
    ) -> None:
        file.seek(self._end - len(self._tail))
        defined = set(self._defined) if file.read(len(self._tail)) == self._tail else set()
        text = "".join(_lines(zip(inputs, results), defined))
        size = file.seek(0, os.SEEK_END)
        data = _line_break(file, size, encoding) + text.encode(encoding)
        _write_all_or_nothing(file, size, data)
        self._defined, self._end, self._tail = defined, size + len(data), data[-_TAIL_BYTES:]


def _lines(records: Iterable[Record], defined: set[object]) -> Iterator[str]:
    """With the definitions that are not yet in `defined`, to which they are added."""
    for inp, res in records:
        task = (inp.task.key, *inp.task.variants)
        if task not in defined:
            yield f"{task_line(inp.task)}\n"
        if inp.hardware not in defined:
            yield f"{machine_line(inp.hardware)}\n"
        defined |= {task, inp.hardware}
        yield f"{trial_line(inp, res)}\n"


def _line_break(file: BinaryIO, size: int, encoding: str) -> bytes:
    """What ends the file's last line, if a kill or an editor has left it open."""
    newline = "\n".encode(encoding)
    file.seek(max(0, size - len(newline)))
    if size == 0 or file.read() == newline:
        return b""
    return b"\0" * (-size % len(newline)) + newline


def _write_all_or_nothing(file: BinaryIO, size: int, data: bytes) -> None:
    rest = memoryview(data)
    try:
        while rest:
            rest = rest[file.write(rest) :]
    except OSError:
        with suppress(OSError):
            file.truncate(size)
        raise


def save_records(filename: FileName, inputs: Sequence[MeasureInput], results: Sequence[MeasureResult]) -> None:
    """Append records to a file."""
    RecordToFile(filename).append(list(inputs), list(results))


def write_records(filename: FileName, records: Iterable[Record]) -> None:
    """A whole file, in one step."""
    write_output(path_of(filename), map(str.encode, _lines(records, set())))
