"""No child, and no child of a child, outlives the process that started it.

On Windows the system sees to that through a job object. Elsewhere a child leads a process group of its own, and a
thread in it watches the parent. On Linux the kernel also kills the group when the parent's end of a pipe closes, which
needs neither the interpreter's lock nor a running process.

A group is signalled only while its leader is the child, so that no signal can reach a process that is not ours.
"""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from typing import Any

if sys.platform == "win32":
    import ctypes
    import struct

    class ProcessTree:
        """A child and all that it starts."""

        lifeline: int | None = None

        def __init__(self) -> None:
            self._kernel = ctypes.WinDLL("kernel32")
            self._kernel.CreateJobObjectW.restype = self._kernel.OpenProcess.restype = ctypes.c_void_p
            self._job = ctypes.c_void_p(self._kernel.CreateJobObjectW(None, None))
            # JOBOBJECT_EXTENDED_LIMIT_INFORMATION (class 9), with only JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE set.
            limits = struct.pack("<16xI124x", 0x2000)
            self._kernel.SetInformationJobObject(self._job, 9, limits, len(limits))

        def spawn(self, command: list[str], **options: Any) -> subprocess.Popen[bytes]:
            flags = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
            process = subprocess.Popen(command, creationflags=flags, **options)
            handle = ctypes.c_void_p(self._kernel.OpenProcess(0x0101, False, process.pid))  # SET_QUOTA | TERMINATE
            self._kernel.AssignProcessToJobObject(self._job, handle)
            self._kernel.CloseHandle(handle)
            return process

        def kill(self) -> None:
            self._kernel.CloseHandle(self._job)

    def die_with_parent(parent: int, lifeline: int | None) -> None:
        """The job object does it."""

else:
    import fcntl

    import psutil

    class ProcessTree:
        """A child and all that it starts."""

        def __init__(self) -> None:
            # Not in the place of a standard stream that is closed: the child has its own there.
            ends = os.pipe()
            self.lifeline, self._held = (fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, 3) for end in ends)
            for end in ends:
                os.close(end)
            self._leader: psutil.Process | None = None

        def spawn(self, command: list[str], **options: Any) -> subprocess.Popen[bytes]:
            # Its own group also keeps the terminal's Ctrl-C from it: the parent decides what to end.
            process = subprocess.Popen(command, process_group=0, pass_fds=[self.lifeline], **options)
            with contextlib.suppress(psutil.Error):
                self._leader = psutil.Process(process.pid)
            return process

        def kill(self) -> None:
            # Once the leader has been reaped, its number may be another's. On Linux the lifeline ends what is left.
            if self._leader is not None and self._leader.is_running():
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(self._leader.pid, signal.SIGKILL)
            os.close(self._held)  # First, since the signal goes by way of the other end.
            os.close(self.lifeline)

    def die_with_parent(parent: int, lifeline: int) -> None:
        # A launcher or a sandbox may have left it in the group of others.
        leads = os.getpgrp() == os.getpid()
        if sys.platform == "linux":
            with contextlib.suppress(OSError):  # Some sandboxes have no signal-driven input.
                fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid() if leads else os.getpid())
                fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
                fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
        threading.Thread(target=_watch, args=(parent, leads), daemon=True).start()

    def _watch(parent: int, leads: bool) -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os.kill(0 if leads else os.getpid(), signal.SIGKILL)
