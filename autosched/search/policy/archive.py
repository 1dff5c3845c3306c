"""One task's trials, in order. All but the latest are compressed, so that a night's tuning adds little memory."""

import pickle
import zlib
from collections.abc import Iterator

from autosched.records.record import MeasureInput, MeasureResult, Record

_BLOCK = 64


class Archive:
    def __init__(self) -> None:
        self._blocks: list[bytes] = []
        self._latest: list[Record] = []
        """Never empty once there is a trial, as it has the task for all."""

    def __len__(self) -> int:
        return _BLOCK * len(self._blocks) + len(self._latest)

    def __iter__(self) -> Iterator[Record]:
        for block in self._blocks:
            for fields, res in pickle.loads(zlib.decompress(block)):
                yield MeasureInput(self._latest[0][0].task, *fields), res
        yield from self._latest

    def append(self, inp: MeasureInput, res: MeasureResult) -> None:
        if len(self._latest) == _BLOCK:
            plain = [((i.hardware, i.state_json, i.weight_bytes, i.count), r) for i, r in self._latest]
            self._blocks.append(zlib.compress(pickle.dumps(plain)))
            self._latest = []
        self._latest.append((inp, res))
