"""How trouble with record files reaches the user."""

import warnings

from autosched.errors import AutoschedError


class RecordError(AutoschedError):
    """A record file cannot be read or written."""


class RecordWarning(UserWarning):
    """Records were skipped, or were made for something other than what they are applied to."""


def notify(message: str) -> None:
    warnings.warn(message, RecordWarning, stacklevel=2)
