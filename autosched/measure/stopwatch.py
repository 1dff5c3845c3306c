"""Where the time of a run goes."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager


class Stopwatch:
    def __init__(self, *parts: str) -> None:
        """The `parts` are listed also if they take no time."""
        self.seconds = defaultdict[str, float](float, dict.fromkeys(parts, 0.0))

    @contextmanager
    def timing(self, part: str) -> Iterator[None]:
        """The time of a nested part is not counted for the enclosing one."""
        began, counted = time.monotonic(), sum(self.seconds.values())
        try:
            yield
        finally:
            self.seconds[part] += time.monotonic() - began - (sum(self.seconds.values()) - counted)
