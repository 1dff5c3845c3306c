"""Messages on a byte stream: a mark, a length and two checksums, and that many bytes."""

import struct
import zlib
from typing import IO

_MARK = b"\x00\xffautosched\xfe\x01"
_HEADER = struct.Struct("<QII")


class Garbled(Exception):
    """The stream holds something that is not a message."""


def write_frame(stream: IO[bytes], payload: bytes) -> None:
    stream.write(_MARK + _HEADER.pack(len(payload), _check_of(len(payload)), zlib.crc32(payload)))
    stream.write(payload)
    stream.flush()


def read_frame(stream: IO[bytes], *, skip_noise: bool = False) -> bytes:
    """The next message, or `EOFError`. With `skip_noise`, whatever comes before it is ignored."""
    mark = _read(stream, len(_MARK))
    while mark != _MARK:
        if not skip_noise:
            raise Garbled(repr(mark))
        mark = mark[1:] + _read(stream, 1)
    length, length_check, check = _HEADER.unpack(_read(stream, _HEADER.size))
    if length_check != _check_of(length):
        raise Garbled("a wrong length")
    payload = _read(stream, length)
    if check != zlib.crc32(payload):
        raise Garbled("a wrong checksum")
    return payload


def _check_of(length: int) -> int:
    return zlib.crc32(length.to_bytes(8))


def _read(stream: IO[bytes], count: int) -> bytes:
    data = stream.read(count)
    if len(data) < count:
        raise EOFError
    return data
