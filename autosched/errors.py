"""What can go wrong through no fault of the compiler. A compiler bug is an assertion instead."""


class AutoschedError(Exception):
    """Base of every error that is the input's fault. Its message names the cause and the way out."""


class DefinitionError(AutoschedError):
    """A tensor expression has no meaning: wrong types, wrong rank, a read outside a tensor."""


class ScheduleError(AutoschedError):
    """A list of steps does not apply to its definition."""


class ArgumentError(AutoschedError):
    """An array or option does not fit what it was passed to."""
