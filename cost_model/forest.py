"""A trained model as plain data, and its file. Neither needs XGBoost."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import struct
import uuid
from dataclasses import dataclass
from pathlib import Path

FORMAT_VERSION = 1
_MAGIC = b"autosched cost model\n"
_HEAD = struct.Struct("<I32s")  # The format's version, and the SHA-256 of all that follows.


class ModelFileError(ValueError):
    """A file is not a model that can be used. The message does not name the file."""


@dataclass(frozen=True, slots=True)
class Forest:
    """A statement takes `baseline * exp(offset + the boosters' outputs)` seconds. With no booster, it is untrained."""

    boosters: tuple[bytes, ...] = ()
    """In XGBoost's UBJSON format. Each one corrects those before it."""
    offset: float = 0.0

    def save(self, path: str | os.PathLike[str], *, schema: int) -> None:
        """Replace the file in one step. `schema` is the version of the features that the model was trained on."""
        header = {"schema": schema, "offset": self.offset, "sizes": [len(booster) for booster in self.boosters]}
        body = b"".join([json.dumps(header).encode(), b"\n", *self.boosters])
        destination = Path(os.path.realpath(path))
        temporary = destination.parent / f".{uuid.uuid4().hex}.tmp"
        try:
            with temporary.open("xb") as file:
                file.write(_MAGIC + _HEAD.pack(FORMAT_VERSION, hashlib.sha256(body).digest()) + body)
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(destination)
        finally:
            with contextlib.suppress(OSError):
                temporary.unlink()

    @staticmethod
    def load(path: str | os.PathLike[str], *, schema: int) -> Forest:
        body = _checked_body(Path(path))
        line, _, data = body.partition(b"\n")
        try:
            header = json.loads(line)
            trained_on, offset, boosters = header["schema"], float(header["offset"]), []
            for size in header["sizes"]:
                boosters.append(data[:size])
                data = data[size:]
        except (ValueError, KeyError, TypeError) as error:
            raise ModelFileError("it is damaged") from error
        if trained_on != schema:
            raise ModelFileError(f"it was trained on version {trained_on} of the features, and these are {schema}")
        return Forest(tuple(boosters), offset)


def _checked_body(path: Path) -> bytes:
    with path.open("rb") as file:
        if file.read(len(_MAGIC)) != _MAGIC:
            raise ModelFileError("it is not a saved cost model")
        head, body = file.read(_HEAD.size), file.read()
    if len(head) < _HEAD.size:
        raise ModelFileError("it is cut short")
    version, digest = _HEAD.unpack(head)
    if version != FORMAT_VERSION:
        raise ModelFileError(f"its format is version {version}, and this release reads version {FORMAT_VERSION}")
    if hashlib.sha256(body).digest() != digest:
        raise ModelFileError("it is damaged or cut short")
    return body
