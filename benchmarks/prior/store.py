"""The training data: ordinary record files, compressed. Features are not stored, as they change."""

from __future__ import annotations

import lzma
import tempfile
from pathlib import Path

from autosched import load_records, save_records
from autosched.records.record import MeasureResult, Record
from benchmarks.prior.tasks import index_of

FOLDER = Path(__file__).with_name("data")
_JOURNAL = "collecting.json"


def journal(folder: Path) -> Path:
    """Where a collection writes as it goes."""
    folder.mkdir(parents=True, exist_ok=True)
    return folder / _JOURNAL


def pack(folder: Path) -> None:
    """Turn the journal, also that of a killed collection, into a file named for its CPU and its draws."""
    if not journal(folder).exists():
        return
    if records := load_records(journal(folder)):
        indices = [index_of(inp.task) for inp, _ in records]
        cpu = max((inp.hardware for inp, _ in records), key=lambda hardware: hardware.vector_bytes).cpu
        with tempfile.TemporaryDirectory() as scratch:
            plain = Path(scratch, _JOURNAL)
            save_records(plain, [inp for inp, _ in records], [_brief(res) for _, res in records])
            draft = folder / "packing.tmp"
            draft.write_bytes(lzma.compress(plain.read_bytes(), preset=lzma.PRESET_DEFAULT | lzma.PRESET_EXTREME))
        draft.replace(folder / f"{min(indices):05}-{max(indices):05}-{cpu}.json.xz")
    journal(folder).unlink()


def next_index(folder: Path) -> int:
    return max((int(path.name.split("-")[1]) + 1 for path in folder.glob("*.json.xz")), default=0)


def load(folder: Path) -> list[Record]:
    records = []
    with tempfile.TemporaryDirectory() as scratch:
        for path in sorted(folder.glob("*.json.xz")):
            plain = Path(scratch, path.stem)
            plain.write_bytes(lzma.decompress(path.read_bytes()))
            records += load_records(plain)
    return records


def _brief(res: MeasureResult) -> MeasureResult:
    """Digits that are noise would be most of a compressed file."""
    costs = [] if res.error_no else [float(f"{res.seconds:.4g}")]
    return MeasureResult(costs, res.error_no, res.error_msg[:300], round(res.all_cost, 2), 0.0, drift=res.drift)
