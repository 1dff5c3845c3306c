"""The values of flags."""

import re
import shlex
from argparse import ArgumentTypeError

_UNITS = {"h": 3600, "m": 60, "min": 60, "s": 1, "": 1}
_PART = re.compile(r"(\d+\.?\d*|\.\d+)\s*(h|min|m|s|$)\s*")

Shape = int | tuple[int, ...]


def duration(text: str) -> float:
    """Seconds, from "90", "30s", "5m" or "1h30m"."""
    spelled = text.strip().lower()
    if not spelled or _PART.sub("", spelled):
        raise ArgumentTypeError(f"{text!r} is not a time such as 30s, 5m or 1h30m")
    return sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(spelled))


def natural(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number, 0 or more")
    return int(text)


def count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise ArgumentTypeError(f"{text!r} is not a whole number, 1 or more")
    return int(text)


def endpoint(text: str) -> tuple[str, int]:
    host, _, number = text.rpartition(":")
    if not host or "/" in host:
        raise ArgumentTypeError(f"{text!r} is not an address such as 127.0.0.1:9190")
    return host.strip("[]"), port(number)


def port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise ArgumentTypeError(f"{text!r} is not a port, from 0 to 65535")
    return int(text)


def words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise ArgumentTypeError(f"{text!r} is not a command: {error}") from None


def shape(text: str) -> tuple[str, list[Shape]]:
    """An input or a dimension, and its size in each bucket: "ids=1x128", "length=16,32" or "ids=1x16,1x32"."""
    name, _, sizes = text.rpartition("=")
    buckets = [re.split("[xX×]", bucket) for bucket in sizes.split(",")]
    if not name or not all(size.strip().isdecimal() and int(size) for bucket in buckets for size in bucket):
        raise ArgumentTypeError(f"{text!r} is not a shape such as input_ids=1x128 or sequence_length=16,32,128")
    return name, [int(bucket[0]) if len(bucket) == 1 else tuple(map(int, bucket)) for bucket in buckets]
