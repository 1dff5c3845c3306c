"""A trained model as plain data: its predictions and its file. Neither needs XGBoost."""

from __future__ import annotations

import hashlib
import json
import os
import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from cost_model.batch import Batch, Floats
from cost_model.trees import MOST_LEAVES, TEST, Trees

FORMAT_VERSION = 1
_MAGIC = b"autosched cost model\n"
_HEAD = struct.Struct("<I32s")  # The format's version, and the SHA-256 of all that follows.


class ModelFileError(ValueError):
    """A file is not a model that can be used. The message does not name the file."""


@dataclass(frozen=True, slots=True)
class Forest:
    """A statement takes `baseline * exp(offset + the trees' outputs)` seconds. With no tree, it is untrained."""

    trees: Trees = field(default_factory=Trees.of)
    offset: float = 0.0

    def __add__(self, correction: Forest) -> Forest:
        return Forest(self.trees + correction.trees, self.offset + correction.offset)

    def factors(self, batch: Batch) -> Floats:
        """Each statement's seconds, over its baseline."""
        return np.exp(self.offset + self.trees.scores(batch.features))

    def predict(self, batch: Batch) -> Floats:
        """Each program's seconds."""
        return batch.total(batch.baseline * self.factors(batch))

    def corrected(self, batch: Batch) -> Batch:
        """With this model's predictions as the baseline, for another to learn what it still gets wrong."""
        return replace(batch, baseline=batch.baseline * self.factors(batch))

    def to_bytes(self, names: Sequence[str], *, schema: int) -> bytes:
        """The contents of its file. `names` are the features, and `schema` is the version of their meanings."""
        used = self.trees.features
        trees = self.trees.renumbered(range(len(used)))
        header = {"schema": schema, "features": [names[n] for n in used], "offset": self.offset, "trees": len(trees)}
        arrays = zlib.compress(trees.leaves.astype("<f4").tobytes() + trees.tests.tobytes())
        body = json.dumps(header).encode() + b"\n" + arrays
        return _MAGIC + _HEAD.pack(FORMAT_VERSION, hashlib.sha256(body).digest()) + body

    @staticmethod
    def load(path: str | os.PathLike[str], names: Sequence[str], *, schema: int) -> Forest:
        """For batches with the features `names`: in any order, and with any others besides those that it uses."""
        line, _, arrays = _checked_body(Path(path)).partition(b"\n")
        try:
            header, data = json.loads(line), zlib.decompress(arrays)
            trained_on, used, offset = header["schema"], list(map(str, header["features"])), float(header["offset"])
            leaves = np.frombuffer(data, "<f4", header["trees"] * MOST_LEAVES).reshape(-1, MOST_LEAVES)
            trees = Trees(np.frombuffer(data[leaves.nbytes :], TEST), leaves)
        except (ValueError, KeyError, TypeError, zlib.error) as error:
            raise ModelFileError("it is damaged") from error
        if trees.features != list(range(len(used))) or np.any(trees.tests["tree"] >= len(trees)):
            raise ModelFileError("it is damaged")
        if trained_on != schema:
            raise ModelFileError(f"it was trained on version {trained_on} of the features, and these are {schema}")
        if missing := [name for name in used if name not in names]:
            raise ModelFileError(f"it uses features that this release does not have: {', '.join(missing)}")
        return Forest(trees.renumbered([names.index(name) for name in used]), offset)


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
