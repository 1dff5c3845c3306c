"""From the bytes of a record file to its JSON values, however an editor or a crash has left them."""

import io
import json
import re
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

from autosched.records.errors import RecordError
from autosched.records.foreign import explain_foreign
from autosched.records.format import LINE_START, MAX_LINE_LENGTH, split_trial_line

HEAD_BYTES = 1 << 16
_BLANK = " \t\r\n\ufeff\x00\x1a\xa0\u200b"
# Brackets and commas between values are those of a file that was turned into one JSON array.
_BETWEEN_VALUES = re.compile(rf"[{_BLANK}\[\],]*")
_NEXT_VALUE = re.compile(r'\{\s*"autosched"\s*:')
_VERSION = re.compile(r'\{\s*"autosched"\s*:\s*([0-9]{1,9})\s*,')
_OURS_OR_ANSORS = re.compile(r'"autosched"\s*:|\{\s*"i"\s*:\s*\[(?!\s*")')
_CERTAINLY = re.compile(r'"autosched"\s*:\s*[0-9]+\s*(?:[,}]|$)|"i"\s*:\s*\[\s*\[')
_decoder = json.JSONDecoder()


class ParsedLine(NamedTuple):
    """`schedule` is the text of a "schedule" field that was left out of `fields`."""

    line: int
    fields: Any
    schedule: str | None = None


class Unreadable(NamedTuple):
    line: int
    reason: str


def encoding_of(file: BinaryIO, name: str, *, to_append: bool = False) -> str:
    """The encoding of a record file, from its first bytes. Refuses a file of any other kind."""
    file.seek(0)
    head = file.read(HEAD_BYTES)
    is_zeroed = not head[:4].strip(b"\0")  # as a power cut leaves a block that was never written
    encoding = "utf-8" if is_zeroed else json.detect_encoding(head).removesuffix("-sig")
    if encoding in ("utf-16", "utf-32"):
        encoding += "-le" if head[0] == 0xFF else "-be"
    text = head.decode(encoding, errors="replace")
    lines = [line.strip(_BLANK) for line in text.splitlines()]
    lines = [line for line in lines if not line.startswith("#") and not LINE_START.startswith(line)]
    if not lines or (_holds_only_records(text, lines) if to_append else _OURS_OR_ANSORS.search(text)):
        return encoding
    raise RecordError(f"{name} is not a record file: {explain_foreign(head, text)}")


def _holds_only_records(text: str, lines: list[str]) -> bool:
    """Records can be read out of a script, a page or an archive that quotes some. Appending would damage those."""
    if lines[0].startswith(("{", "[")):
        return bool(_CERTAINLY.search(text))
    # The first line is a title, or what a cut has left. That of an archive has zeros.
    mostly_json = 2 * sum(line.startswith("{") for line in lines) >= len(lines)
    return mostly_json and "\0" not in lines[0] and bool(_CERTAINLY.search(text))


def newest_format(file: BinaryIO, encoding: str) -> int:
    """The highest version among the first and the last lines."""
    versions = [0]
    for start in {0, max(0, file.seek(0, io.SEEK_END) - HEAD_BYTES) // 4 * 4}:
        file.seek(start)
        versions += map(int, _VERSION.findall(file.read(HEAD_BYTES).decode(encoding, errors="replace")))
    return max(versions)


def read_values(file: BinaryIO, name: str) -> Iterator[ParsedLine | Unreadable]:
    encoding = encoding_of(file, name)
    file.seek(0)
    # Lines that are not a whole trial gather here, as a value may be spread over several.
    pending: list[str] = []
    first = 0
    with io.TextIOWrapper(file, encoding, errors="replace") as text:
        for number, raw in enumerate(_bounded_lines(text), 1):
            if pending and (raw is None or raw.startswith("{")):
                yield from _parse("\n".join(pending), first)
                pending = []
            if raw is None:
                yield Unreadable(number, f"longer than {MAX_LINE_LENGTH:,} characters")
                continue
            line = raw.strip(_BLANK)
            if not pending and (trial := split_trial_line(line)):
                yield ParsedLine(number, *trial)
                continue
            if not pending:
                first = number
            pending.append("" if line.startswith("#") else line)
    yield from _parse("\n".join(pending), first)


def _bounded_lines(text: io.TextIOWrapper) -> Iterator[str | None]:
    """The lines of `text`, with None for one that is too long to hold."""
    while line := text.readline(MAX_LINE_LENGTH):
        if len(line) < MAX_LINE_LENGTH:
            yield line
            continue
        while line and not line.endswith("\n"):
            line = text.readline(MAX_LINE_LENGTH)
        yield None


def _parse(text: str, line: int) -> Iterator[ParsedLine | Unreadable]:
    """Every value in `text`. After damage it goes on at the next one, which `cat` may have glued to a cut line."""
    start = end = 0
    while gap := _BETWEEN_VALUES.match(text, end):
        line += text.count("\n", start, gap.end())
        start = gap.end()
        if start == len(text):
            return
        if text[start] == "#":
            end = start + len(text[start:].partition("\n")[0])
            continue
        try:
            fields, end = _decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            following = _NEXT_VALUE.search(text, start + 1)
            end = following.start() if following else len(text)
            for offset, part in enumerate(text[start:end].split("\n")):
                if part:
                    yield Unreadable(line + offset, "cut short or not JSON")
        else:
            yield ParsedLine(line, fields)
