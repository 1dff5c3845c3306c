"""How trouble with record files reaches the user."""

import warnings

from autosched.errors import AutoschedError
from autosched.records.format import VERSION


class RecordError(AutoschedError):
    """A record file cannot be read or written."""


class RecordWarning(UserWarning):
    """Records were skipped, or were made for something other than what they are applied to."""


def too_new(place: str, version: int) -> RecordError:
    return RecordError(
        f"{place} is in record format {version}, and this autosched reads up to format {VERSION}. Upgrade autosched."
    )


def notify(message: str) -> None:
    warnings.warn(message, RecordWarning, stacklevel=2)
