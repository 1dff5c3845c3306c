"""Records as a cost model's samples."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from autosched.backends.cpu import features
from autosched.errors import AutoschedError
from autosched.records.errors import notify
from autosched.records.record import MeasureResult, Record
from autosched.target import Hardware
from autosched.task import Task
from cost_model.samples import Samples


@dataclass(frozen=True)
class Trials:
    """Of one task in one setting, so that their times can be compared. There is a sample for each record."""

    records: list[Record]
    setting: features.Setting
    samples: Samples

    @property
    def task(self) -> Task:
        return self.records[0][0].task

    @property
    def hardware(self) -> Hardware:
        return self.setting.hardware


def without_drift(results: Sequence[MeasureResult], drift: float = 1.0) -> tuple[np.ndarray, float]:
    """Seconds at the pace of the task's first trial; and the drift so far, which starts at `drift`.

    A winner that meets a faster machine lowers every later time. A model would credit that to their schedules.
    """
    drifts = np.cumprod([drift, *(res.drift for res in results)])
    return np.array([res.seconds for res in results]) / drifts[1:], float(drifts[-1])


def at_latest_pace(results: Sequence[MeasureResult]) -> np.ndarray:
    """The seconds that all of a task's trials would have had beside its last."""
    seconds, drift = without_drift(results)
    return seconds * drift


def comparable(records: Iterable[Record], source: str) -> list[Trials]:
    """Records whose schedules no longer apply are left out, with a notice that names their `source`."""
    groups: dict[tuple[str, features.Setting], list[Record]] = {}
    for inp, res in filter(lambda record: not record[1].settled, records):
        groups.setdefault((inp.task.key, features.Setting(inp.hardware, inp.weight_bytes)), []).append((inp, res))
    found = []
    for (_, setting), group in groups.items():
        try:
            found.append(_trials(group, setting))
        except AutoschedError:  # Checking each one first would take longer than the features do.
            if usable := list(filter(_applies, group)):
                found.append(_trials(usable, setting))
    if stale := sum(map(len, groups.values())) - sum(len(each.records) for each in found):
        notify(f"{source}: skipped {stale:,} records whose schedules no longer apply.")
    return found


def _trials(records: list[Record], setting: features.Setting) -> Trials:
    batch = features.of_schedules([inp.state for inp, _ in records], setting)
    return Trials(records, setting, Samples.of(batch, at_latest_pace([res for _, res in records])))


def _applies(record: Record) -> bool:
    try:
        record[0].check()
    except AutoschedError:
        return False
    return True
