import subprocess
import sys
import threading

import numpy as np
import pytest

from autosched.backends.cpu.code import dispatcher
from autosched.backends.llvm.builder import Function
from autosched.backends.llvm.ir import Source, const
from autosched.backends.llvm.machine import object_code
from autosched.errors import AutoschedError
from autosched.process.failures import Crashed
from autosched.process.worker import Worker
from autosched.runtime.memory import ALIGNMENT, allocate
from autosched.runtime.module import Code, EntryPoint
from autosched.runtime.program import Invocation, Program
from autosched.target import Target
from autosched.te.dtype import INT64
from support.children import run_script, script
from support.faults import NEVER_RETURNS, SEGFAULT, delay, keep_running

HERE = Target().hardware


def counting(chunks, threads):
    """Two phases. The first counts each chunk's runs; the second adds up the counts of the chunk opposite."""
    source = Source(HERE)
    for name in ("count", "copy"):
        fn = Function(source, name, {"buffers": "ptr", "scratch": "ptr", "begin": INT64, "end": INT64})
        table, _, begin, end = fn.parameters
        counts = fn.load(table, "ptr")

        def chunk(i, _, fn=fn, counts=counts):
            if fn.name == "count":
                fn.effect(f"atomicrmw add {fn.advance(counts, i, 'int64')}, i64 1 monotonic")
            else:
                seen = fn.load(fn.advance(counts, fn.binary("sub", const(chunks - 1), i), INT64), INT64)
                place = fn.advance(counts, fn.binary("add", i, const(chunks)), INT64)
                fn.effect(f"atomicrmw add {place}, {seen} monotonic")

        fn.loop(begin, end, chunk)
    phases = (EntryPoint("count", chunks), EntryPoint("copy", chunks))
    code, counts = (
        Code(object_code(source.text(), HERE), dispatcher(HERE), phases, 0, False),
        np.zeros((2, chunks), int),
    )
    return Program([Invocation(code, [counts.ctypes.data])], threads), counts


@pytest.mark.parametrize("threads", [1, 2, 3, 8])
@pytest.mark.parametrize("chunks", [1, 2, 7, 5000])
def test_every_chunk_runs_once_and_a_phase_ends_before_the_next_begins(chunks, threads):
    program, counts = counting(chunks, threads)
    for _ in range(20):
        program.run(repeat=5)
    assert (counts[0] == 100).all() and (counts[1] == sum(range(101))).all()


def test_the_caller_finishes_alone_when_no_thread_can_be_started(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    program, counts = counting(100, 5)
    program.run()
    assert (counts == 1).all()


def test_programs_share_their_helpers():
    threads = []
    for chunks in (50, 60):
        program, _counts = counting(chunks, 4)
        program.run()
        threads.append(set(threading.enumerate()))
    assert threads[1] <= threads[0]


def test_a_program_may_exit_while_its_helpers_and_daemon_threads_are_in_native_code():
    script = """
import threading, time
import numpy as np
from support.definitions import matmul
from support.kernels import kernel_of
x = np.ones((128, 128), "float32")
kernel = kernel_of(matmul(128, 128, 128), "llvm -num-cores=8").bind(w=x)

def keep_calling(out):
    while True:
        kernel(x, out)

threading.Thread(target=keep_calling, args=[np.empty_like(x)], daemon=True).start()
time.sleep(0.1)
kernel(x, out := np.empty_like(x))
print(out[0, 0])
"""
    assert run_script(script) == "128.0\n"


def one_phase(instructions):
    text = f"define void @phase(ptr %buffers, ptr %scratch, i64 %begin, i64 %end) {{\n{instructions}\nret void\n}}"
    return Invocation(Code(object_code(text, HERE), dispatcher(HERE), (EntryPoint("phase", 2),), 0, False), [0])


def test_a_fault_in_a_helper_ends_a_worker_at_once():
    call = one_phase(f"""
        %callers = load ptr, ptr %buffers
        %called = icmp eq ptr %scratch, %callers
        br i1 %called, label %dawdle, label %fault
        fault: {SEGFAULT}
        ret void
        dawdle: {delay(10**7)}
    """)
    with Worker("runner") as worker, pytest.raises(Crashed, match=r"SIGSEGV|SIGBUS|access violation"):
        worker.call(keep_running, call, 2, timeout=30)


def test_a_fault_that_reaches_a_helper_as_an_exception_does_not_hang_its_caller():
    source = f"""
from autosched.runtime.module import Code, EntryPoint
from autosched.runtime.program import Invocation, Program

def violation(*arguments):
    raise OSError("exception: access violation")

program = Program([{one_phase(NEVER_RETURNS)!r}], 2)
program.pool._help = violation
program.run()
"""
    done = subprocess.run([sys.executable], input=script(source), capture_output=True, text=True, timeout=60)
    assert done.returncode == 139 and "access violation" in done.stderr


@pytest.mark.parametrize("size", [0, 1, 100, 1 << 20, (3 << 20) + 1])
def test_memory_is_aligned_zeroed_and_writable(size):
    block = allocate(size)
    assert len(block) == size and not block.any()
    assert size == 0 or block.ctypes.data % ALIGNMENT == 0
    block[...] = 1


def test_more_memory_than_there_is_gets_a_message():
    with pytest.raises(AutoschedError, match="GiB of memory"):
        allocate(1 << 60)
