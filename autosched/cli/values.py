"""The values of flags."""

import re
import shlex
import unicodedata
from argparse import ArgumentTypeError

_UNITS = {
    name: seconds
    for seconds, names in (
        (86400, "d day days"),
        (3600, "h hr hrs hour hours"),
        (60, "m min mins minute minutes"),
        (1, "s sec secs second seconds"),
        (0.001, "ms msec"),
    )
    for name in names.split()
}
_NUMBER = r"\d+,\d\d?(?!\d)|\d+\.?\d*|\.\d+"
_PART = re.compile(rf"({_NUMBER}) *(?:([a-z]+)\.?[ ,]*(?:and )?|$)")
_BRACKETED = r"[\[(]([^\[(\])]*?),? *[\])]"


def _plain(text: str) -> str:
    """In lower case, and with plain spaces and digits in place of those that a web page may have."""
    return unicodedata.normalize("NFKC", text).strip().lower()


def duration(text: str) -> float:
    """Seconds, from "90", "30s", "5 mins", "1h30m", "1h30" or "1:30:00"."""
    spelled = re.sub(r"^(\d+):([0-5]\d):([0-5]\d)$", r"\1h\2m\3s", _plain(text))
    if match := re.fullmatch(r"(\d+):(\d\d)", spelled):
        first, second = match.groups()
        raise ArgumentTypeError(f"{text!r} is ambiguous: write {first}h{second}m or {first}m{second}s")
    if re.search(r"\d,\d{3}", spelled):
        raise ArgumentTypeError(f"{text!r} is ambiguous: its comma may mark thousands or decimals")
    parts = _PART.findall(spelled)
    if not parts or _PART.sub("", spelled) or not all(unit in _UNITS for _, unit in parts if unit):
        raise ArgumentTypeError(f"{text!r} is not a time such as 30s, 5m or 1h30m")
    total, seconds = 0.0, None
    for digits, unit in parts:
        number = float(digits.replace(",", "."))
        if unit or seconds is None:
            seconds = _UNITS[unit or "s"]
        elif seconds in (3600, 60) and number < 60:  # as on a clock
            seconds /= 60
        else:
            raise ArgumentTypeError(f"{text!r} is ambiguous: give {digits} a unit")
        total += number * seconds
    return total


def natural(text: str, least: int = 0) -> int:
    """From "2000", "2,000", "2_000" or "2k"."""
    match = re.fullmatch(r"\+?(\d+|[1-9]\d{0,2}(?:[,_ ]\d{3})+)(k?)", _plain(text))
    if not match or (number := int(re.sub(r"\D", "", match[1])) * (1000 if match[2] else 1)) < least:
        raise ArgumentTypeError(f"{text!r} is not a whole number, {least} or more")
    return number


def count(text: str) -> int:
    return natural(text, 1)


def endpoint(text: str) -> tuple[str, int]:
    host, _, number = text.strip().rpartition(":")
    if not host or "/" in host:
        raise ArgumentTypeError(f"{text!r} is not an address such as 127.0.0.1:9190")
    return host.strip("[]"), port(number)


def port(text: str) -> int:
    if not text.strip().isdecimal() or int(text) > 65535:
        raise ArgumentTypeError(f"{text!r} is not a port, from 0 to 65535")
    return int(text)


def words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise ArgumentTypeError(f"{text!r} is not a command: {error}") from None


def state(text: str) -> tuple[str, ...]:
    """An input and an output; or nothing, for "auto"."""
    if text.strip().lower() == "auto":
        return ()
    if not all(pair := tuple(each.strip() for each in text.partition("=")[::2])):
        raise ArgumentTypeError(f"{text!r} is neither auto nor a pair such as h=next_h")
    return pair


def shape(text: str) -> tuple[str, list[int | tuple[int, ...]]]:
    """A name and what `shapes=` takes for it: "ids=1x128", "ids=1,128", "length=16,32" or "ids=1x16,1x32"."""
    name, _, sizes = text.rpartition("=" if "=" in text else ":")
    if re.search(r"=[\d,x ]+[,; ]", name):
        raise ArgumentTypeError(f"{text!r} gives several names. Repeat the flag for each")
    sizes = _plain(sizes)
    if re.search(r"-1|\?|none", sizes):
        raise ArgumentTypeError(f"{text!r} leaves a size open. Name only the dimensions to fix, as in batch_size=1")
    if brackets := re.fullmatch(_BRACKETED, sizes):
        sizes = brackets[1]
    sizes = re.sub(_BRACKETED, lambda bucket: bucket[1].replace(",", "x"), sizes)
    buckets = [re.split("[x×*]", bucket) for bucket in sizes.split(",")]
    if not name or not all(size.strip().isdecimal() for bucket in buckets for size in bucket):
        raise ArgumentTypeError(f"{text!r} is not a shape such as input_ids=1x128 or sequence_length=16,32,128")
    return name.strip(), [int(bucket[0]) if len(bucket) == 1 else tuple(map(int, bucket)) for bucket in buckets]
