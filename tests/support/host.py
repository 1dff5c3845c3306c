"""A pytest plugin that keeps the way in which the suite was started from the tests and their children."""

import os
import signal
import sys

import pytest


def pytest_configure():
    os.umask(0o022)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # for the workers, each of which would start a thread for every core
    if sys.platform == "win32":
        return
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Many children are meant to crash.
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    # A background job inherits ignored signals. Children do not inherit a handler, and `nohup` keeps its effect on us.
    for number in (signal.SIGHUP, signal.SIGQUIT):
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)


@pytest.fixture(scope="session", autouse=True)
def plain_environment():
    with pytest.MonkeyPatch.context() as patch:
        for name in ("NO_COLOR", "FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE", "LANGUAGE", "PYTHONWARNINGS"):
            patch.delenv(name, raising=False)
        for name in [name for name in os.environ if name.startswith("DASK_")]:
            patch.delenv(name)
        for name, value in {"COLUMNS": "80", "LINES": "25", "TERM": "xterm", "LC_ALL": "C.UTF-8", "TZ": "UTC"}.items():
            patch.setenv(name, value)
        yield
