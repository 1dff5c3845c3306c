"""The threads that run generated code, which starts none of its own."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
import threading
from functools import cache

from autosched.runtime.loader import load
from autosched.runtime.memory import allocate

RUN, HELP = "autosched_run", "autosched_help"

# Positions in 64-bit words. A call is a function, its address table and its number of chunks.
FUNCTION, BUFFERS, CHUNKS, CALL = 0, 1, 2, 3
# A pool starts with the current call. What different threads write is a pair of cache lines apart.
LINE = 16
SCRATCH, STRIDE, RUNNING, DONE, AWAKE, SLOTS = 2, 3, LINE, 2 * LINE, 3 * LINE, 4 * LINE

PATIENCE = 20_000  # polls after a run, about a millisecond, before a helper goes to sleep
_FAULT_STATUS = 139  # what a shell reports for a segmentation fault
_POINTER, _NUMBER = ctypes.c_void_p, ctypes.c_int64


class ThreadPool:
    """Lives as long as the process. Its helpers sleep between runs, and use no processor time then."""

    def __init__(self, dispatcher: bytes, threads: int) -> None:
        self._library = load(dispatcher)
        self._run = ctypes.CFUNCTYPE(None, *[_POINTER] * 3, *[_NUMBER] * 4)(self._library.address(RUN))
        self._help = ctypes.CFUNCTYPE(None, _POINTER, *[_NUMBER] * 3)(self._library.address(HELP))
        self._threads = threads
        self._words = allocate(8 * (SLOTS + LINE * threads)).view("int64")
        self._address = self._words.ctypes.data
        self._waker = self._wake  # one object, whose address stays
        self.for_native_callers = id(self._waker), self._library.address(RUN), self._address, threads
        self.reset()

    def reset(self) -> None:
        """Forget the helpers. A forked child has none of its parent's."""
        self._words[:] = 0
        self._waking = threading.Lock()
        self._gates: list[threading.Lock] = []  # A helper sleeps on its own, until that is released.
        self._helpers: list[int] = []
        self._elsewhere: set[int] = set()

    def run(self, calls: int, count: int, repeat: int, scratch: int, stride: int) -> None:
        if self._threads > 1 and self._words[AWAKE] < self._threads - 1:
            self._wake()
        self._run(self._address, calls, scratch, count, repeat, stride, self._threads)

    def _wake(self) -> None:
        if self._waking.locked():
            return
        with self._waking:
            self._start_helpers()
            self._keep_helpers_off_this_cpu()
            for gate in self._gates:
                if gate.locked():
                    gate.release()

    def _keep_helpers_off_this_cpu(self) -> None:
        """Linux often wakes a thread on the waker's own processor, and takes tens of milliseconds to move it."""
        if sys.platform != "linux":
            return
        with contextlib.suppress(OSError):
            elsewhere = os.sched_getaffinity(0) - {_libc().sched_getcpu()}
            if elsewhere and elsewhere != self._elsewhere:
                self._elsewhere = elsewhere
                for helper in self._helpers:
                    os.sched_setaffinity(helper, elsewhere)

    def _start_helpers(self) -> None:
        while len(self._gates) < self._threads - 1:
            gate = threading.Lock()
            self._gates.append(gate)
            helper = threading.Thread(target=self._serve, args=(gate, len(self._gates)), name="autosched", daemon=True)
            try:
                helper.start()
                self._helpers.append(helper.native_id or 0)
            except RuntimeError:  # no more threads are to be had; the others take this one's share
                return

    def _serve(self, gate: threading.Lock, thread: int) -> None:
        try:
            while gate.acquire():
                self._help(self._address, thread, self._threads, PATIENCE)
        except OSError as fault:  # a native fault on Windows. The caller would wait for this thread's chunk for ever
            os.write(2, f"A fault in compiled code: {fault}\n".encode(errors="replace"))
            os._exit(_FAULT_STATUS)


@cache
def _libc() -> ctypes.PyDLL:
    return ctypes.PyDLL(None)


_pools: dict[tuple[bytes, int], ThreadPool] = {}


def pool(dispatcher: bytes, threads: int) -> ThreadPool:
    key = (dispatcher, threads)
    return _pools.get(key) or _pools.setdefault(key, ThreadPool(dispatcher, threads))


def _after_fork() -> None:
    for each in _pools.values():
        each.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
