"""Records as a cost model's samples."""

from collections.abc import Iterable
from dataclasses import dataclass

from autosched.errors import AutoschedError
from autosched.measure.drift import at_latest_speed
from autosched.records.errors import notify
from autosched.records.record import Record
from autosched.search.model.prior import batch_of_schedules
from autosched.target import Hardware, Setting
from autosched.task import Task
from cost_model.samples import Samples


@dataclass(frozen=True)
class Trials:
    """The records of one task in one setting, whose times can be compared. There is a sample for each record."""

    records: list[Record]
    setting: Setting
    samples: Samples

    @property
    def task(self) -> Task:
        return self.records[0][0].task

    @property
    def hardware(self) -> Hardware:
        return self.setting.hardware


def comparable(records: Iterable[Record], source: str) -> list[Trials]:
    """Groups records. Those that no longer apply are left out, with a notice that names their `source`."""
    groups: dict[tuple[str, Setting], list[Record]] = {}
    for inp, res in filter(lambda record: not record[1].settled, records):
        groups.setdefault((inp.task.key, Setting(inp.hardware, inp.weight_bytes)), []).append((inp, res))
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


def _trials(records: list[Record], setting: Setting) -> Trials:
    batch = batch_of_schedules([inp.state for inp, _ in records], setting)
    return Trials(records, setting, Samples.of(batch, at_latest_speed([res for _, res in records])))


def _applies(record: Record) -> bool:
    try:
        record[0].check()
    except AutoschedError:
        return False
    return True
