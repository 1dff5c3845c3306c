"""Talking to a GPU: one small interface over CUDA's driver and OpenCL."""

import functools
import importlib
import threading

from autosched.drivers.device import Device, Facts, GpuError
from autosched.errors import MissingExtra

__all__ = ["KINDS", "Device", "Facts", "GpuError", "devices", "opened"]

KINDS = ("cuda", "opencl")
_opening = threading.Lock()


def _driver(kind: str) -> type[Device]:
    try:
        driver: type[Device] = importlib.import_module(f"autosched.drivers.{kind}").Driver
    except ImportError as error:
        raise MissingExtra(f'The target "{kind}"', kind) from error
    return driver


def devices(kind: str) -> list[Facts]:
    """At least one, the likeliest first."""
    return _driver(kind).devices()


def opened(kind: str, number: int) -> Device:
    """One of `devices`, which this process keeps."""
    with _opening:
        return _opened(kind, number)


@functools.cache
def _opened(kind: str, number: int) -> Device:
    return _driver(kind)(number)
