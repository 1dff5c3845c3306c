"""Checks of the numbers and callbacks that users pass. Each names the argument in its error."""

import math
import numbers
from collections.abc import Sequence
from typing import Any, TypeGuard

from autosched.errors import ArgumentError


def is_whole(value: object) -> TypeGuard[int]:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def check_duration(name: str, value: object, *, zero: bool) -> None:
    number = float(value) if isinstance(value, numbers.Real) and not isinstance(value, bool) else math.nan
    if not (0 <= number < math.inf if zero else number > 0):
        raise ArgumentError(f"{name} must be {'zero or ' * zero}a positive number, not {value!r}")


def whole_number(name: str, value: Any, least: int) -> int | None:
    if value is None:
        return None
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not is_whole(value) or value < least:
        raise ArgumentError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def real_number(name: str, value: Any, most: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 <= float(value) <= most:
        wanted = "that is not negative" if most == math.inf else f"from 0 to {most:g}"
        raise ArgumentError(f"{name} must be a number {wanted}, not {value!r}.")
    return float(value)


def objects_with(name: str, values: Any, *methods: str) -> list[Any]:
    """A checked list of callbacks, each of which has at least one of `methods`."""
    if values is None:
        return []
    wanted = f"{name} must be a list of objects with a method {' or '.join(methods)}"
    if isinstance(values, str) or not isinstance(values, Sequence):
        raise ArgumentError(f"{wanted}, not a {type(values).__name__}.")
    for value in values:
        if isinstance(value, type) or not any(callable(getattr(value, method, None)) for method in methods):
            raise ArgumentError(f"{wanted}, and {value!r} is not one.")
    return list(values)
