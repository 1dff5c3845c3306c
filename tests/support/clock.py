"""A clock on which counted work takes the time, so that a test of a time limit does not depend on the machine."""

import time


class Clock:
    """Puts `time.monotonic` forward in this process. With limits of many minutes, the real seconds hardly count."""

    def __init__(self, monkeypatch):
        self.spent, self._monkeypatch, real = 0, monkeypatch, time.monotonic
        monkeypatch.setattr(time, "monotonic", lambda: real() + self.spent)

    def charge(self, owner, name, seconds):
        """Each call of that function takes so much longer."""
        function = getattr(owner, name)

        def slowly(*args, **options):
            self.spent += seconds
            return function(*args, **options)

        self._monkeypatch.setattr(owner, name, slowly)
