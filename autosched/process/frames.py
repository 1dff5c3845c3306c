"""Messages on a byte stream: a mark, a length, and that many bytes."""

import struct
from typing import IO

_MARK = b"\x00\xffautosched\xfe\x01"
_LENGTH = struct.Struct("<Q")


class Garbled(Exception):
    """The stream holds something that is not a message."""


def write_frame(stream: IO[bytes], payload: bytes) -> None:
    stream.write(_MARK + _LENGTH.pack(len(payload)))
    stream.write(payload)
    stream.flush()


def read_frame(stream: IO[bytes], *, skip_noise: bool = False) -> bytes:
    """The next message, or `EOFError`. With `skip_noise`, whatever comes before it is ignored."""
    mark = _read(stream, len(_MARK))
    while mark != _MARK:
        if not skip_noise:
            raise Garbled(repr(mark))
        mark = mark[1:] + _read(stream, 1)
    (length,) = _LENGTH.unpack(_read(stream, _LENGTH.size))
    return _read(stream, length)


def _read(stream: IO[bytes], count: int) -> bytes:
    data = stream.read(count)
    if len(data) < count:
        raise EOFError
    return data
