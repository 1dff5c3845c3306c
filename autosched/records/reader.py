"""Reading record files. A damaged line costs that line alone, and is reported with its number."""

import io
from collections import defaultdict
from typing import Any, BinaryIO, NamedTuple

from autosched.errors import AutoschedError
from autosched.process.collector import collector_paused
from autosched.records import ansor
from autosched.records.ansor import AnsorLine
from autosched.records.errors import RecordError, notify
from autosched.records.format import VERSION, DamagedLine, compact, parse_result, too_new
from autosched.records.paths import FileName, FileNames, Name, path_of, paths_of
from autosched.records.record import MeasureInput, Record
from autosched.records.text import HEAD_BYTES, ParsedLine, Unreadable, encoding_of, read_values
from autosched.target import Hardware
from autosched.task import Task

_LINES_SHOWN = 10


class Contents(NamedTuple):
    records: list[Record]
    ansor: list[AnsorLine]


def load_records(filename: FileName) -> list[Record]:
    """The `(input, result)` pairs of a record file, in its order. Skipped lines are reported in a warning."""
    records, foreign = _read(filename)
    if foreign and not records:
        notify(
            f"{path_of(filename)}: all {len(foreign):,} lines are from TVM's auto_scheduler, and none counts as a "
            "record. Resume tuning from the file, or convert it with `autosched records import`."
        )
    return records


def read_all(filenames: FileNames) -> Contents:
    parts = list(map(_read, paths_of(filenames)))
    return Contents([each for part in parts for each in part.records], [each for part in parts for each in part.ansor])


def _read(filename: FileName) -> Contents:
    parser = _RecordParser(name := path_of(filename))
    try:
        with _opened(name) as file, collector_paused():
            for value in read_values(file, parser.name):
                parser.add(value)
    except FileNotFoundError:
        raise RecordError(f"the record file {parser.name} does not exist. Tune first, or check its name.") from None
    except OSError as error:
        raise RecordError(f"cannot read the record file {parser.name}: {error.strerror or error}") from None
    return parser.finish()


def _opened(name: Name) -> BinaryIO:
    if name.piped is None:
        file = open(name, "rb")  # noqa: SIM115
        if file.seekable():
            return file
        with file:
            encoding_of(io.BytesIO(head := file.read(HEAD_BYTES)), name)  # Something else may never end.
            name.piped = head + file.read()
    return io.BytesIO(name.piped)


def load_all(filenames: FileNames) -> list[Record]:
    return [record for path in paths_of(filenames) for record in load_records(path)]


class _Undefined(DamagedLine):
    """The trial's task or machine is not known, yet."""


class _RecordParser:
    def __init__(self, name: str) -> None:
        self.name = name
        self._records: list[Record] = []
        self._ansor: list[AnsorLine] = []
        self._tasks: dict[str, Task] = {}
        self._machines: dict[str, Hardware] = {}
        # Every run that appends to a file repeats the definitions; each is parsed once.
        self._parsed_tasks: dict[str, Task] = {}
        self._ahead_of_their_definitions: list[ParsedLine] = []
        self._skipped: defaultdict[str, list[int]] = defaultdict(list)

    def add(self, value: ParsedLine | Unreadable, *, last_chance: bool = False) -> None:
        if isinstance(value, Unreadable):
            self._skipped[value.reason].append(value.line)
            return
        try:
            self._interpret(value)
        except DamagedLine as damage:
            if isinstance(damage, _Undefined) and not last_chance:
                self._ahead_of_their_definitions.append(value)
            else:
                self._skipped[str(damage)].append(value.line)

    def finish(self) -> Contents:
        for value in self._ahead_of_their_definitions:
            self.add(value, last_chance=True)
        if self._skipped:
            reasons = "; ".join(f"{_numbers(lines)} ({reason})" for reason, lines in self._skipped.items())
            notify(f"{self.name}: skipped {reasons}. The other {len(self._records):,} records count.")
        return Contents(self._records, self._ansor)

    def _interpret(self, value: ParsedLine) -> None:
        fields = value.fields
        if type(fields) is dict and fields.keys() >= {"i", "r"}:
            self._ansor.append(ansor.parse(fields))
        elif type(fields) is not dict or fields.get("autosched") not in range(1, VERSION + 1):
            self._refuse(value)
        elif value.schedule is not None:
            self._add_trial(fields, value.schedule)
        elif "schedule" in fields:
            self._add_trial(fields, compact(fields["schedule"]))
        else:
            self._define(fields)

    def _refuse(self, value: ParsedLine) -> None:
        fields = value.fields if type(value.fields) is dict else {}
        version = fields.get("autosched")
        if type(version) is int and version > VERSION:
            raise too_new(f"{self.name}, line {value.line},", version)
        raise DamagedLine("not a record")

    def _add_trial(self, fields: dict[str, Any], schedule: str) -> None:
        try:
            task, hardware = self._tasks[fields["task"]], self._machines[fields["machine"]]
        except (KeyError, TypeError):
            raise _Undefined("the line that defines its task or machine is missing") from None
        weight_bytes = fields.get("weight_bytes", 0)
        if type(weight_bytes) is not int:
            raise DamagedLine("weight_bytes is not an integer")
        if type(count := fields.get("count", 1)) not in (int, float) or not 0 <= count <= 1e18:
            raise DamagedLine("count is not a number of calls")
        self._records.append((MeasureInput(task, hardware, schedule, weight_bytes, count), parse_result(fields)))

    def _define(self, fields: dict[str, Any]) -> None:
        try:
            if "definition" in fields:
                text = compact(fields["definition"])
                if text not in self._parsed_tasks:
                    self._parsed_tasks[text] = Task.from_json(fields["definition"])
                self._tasks[fields["task"]] = self._parsed_tasks[text]
            else:
                self._machines[fields["machine"]] = Hardware.from_json(fields["hardware"])
        except AutoschedError as error:
            raise DamagedLine(f"a malformed definition: {error}") from None
        except (KeyError, TypeError, RecursionError):
            raise DamagedLine("not a record") from None


def _numbers(lines: list[int]) -> str:
    lines = sorted(set(lines))
    shown = ", ".join(map(str, lines[:_LINES_SHOWN]))
    more = f" and {len(lines) - _LINES_SHOWN:,} more" if len(lines) > _LINES_SHOWN else ""
    return f"line{'s' * (len(lines) > 1)} {shown}{more}"
