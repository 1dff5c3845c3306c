"""A child's main loop: call what the parent sends, and send back the outcome."""

import contextlib
import importlib
import os
import pickle
import sys
import traceback
from collections.abc import Sequence
from functools import cache
from typing import Any

from autosched.errors import AutoschedError
from autosched.process.failures import WINDOWS_FAULTS, OutOfMemory, Raised
from autosched.process.frames import read_frame, write_frame


def serve(requests_fd: int, replies_fd: int, preload: Sequence[str]) -> None:
    _crash_quietly()
    for name in preload:
        importlib.import_module(name)
    _die_of_faults()
    with open(requests_fd, "rb") as requests, open(replies_fd, "wb") as replies, contextlib.suppress(EOFError):
        write_frame(replies, b"")
        while True:
            write_frame(replies, _answer(read_frame(requests)))


def _answer(request: bytes) -> bytes:
    """A pickled pair of an error and a value."""
    failure: AutoschedError
    try:
        function, args = pickle.loads(request)
        return pickle.dumps((None, function(*args)), pickle.HIGHEST_PROTOCOL)
    except AutoschedError as error:
        failure = error
    except MemoryError as error:
        failure = OutOfMemory(f"out of memory: {error}")
    except Exception as error:
        # Sent as text, because unpickling a library's exception would import that library into the parent.
        failure = Raised(f"{type(error).__name__}: {error}")
        failure.add_note(traceback.format_exc())
    return pickle.dumps((failure, None))


def _crash_quietly() -> None:
    """No core file and no dialog; and when memory runs out, the system should take this process, not the user's."""
    if sys.platform == "win32":
        import ctypes

        ctypes.WinDLL("kernel32").SetErrorMode(0x0003)  # SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX
    else:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with contextlib.suppress(OSError), open(f"/proc/{os.getpid()}/oom_score_adj", "w", encoding="ascii") as score:
            score.write("1000")


@cache
def _die_of_faults() -> object:
    """As on other systems. Windows would search the stack for a handler, and lose its way in generated code, which has
    no unwind tables: it may then hang. The cache keeps the callback alive."""
    if sys.platform != "win32":
        return None
    import ctypes

    kernel = ctypes.WinDLL("kernel32")

    @ctypes.WINFUNCTYPE(ctypes.c_long, ctypes.POINTER(ctypes.POINTER(ctypes.c_uint32)))
    def handler(exception: Any) -> int:
        if (code := exception[0][0]) in WINDOWS_FAULTS:
            kernel.TerminateProcess(ctypes.c_void_p(-1), ctypes.c_uint32(code))
        return 0  # EXCEPTION_CONTINUE_SEARCH

    kernel.AddVectoredExceptionHandler(1, handler)
    return handler
