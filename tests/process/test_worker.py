import io
import os
import signal
import sys
import threading
import time
from collections import Counter

import psutil
import pytest

from autosched.process import failures
from autosched.process.child import Child
from autosched.process.container import usable_memory
from autosched.process.frames import Garbled, read_frame, write_frame
from autosched.process.worker import Worker, counting_losses, wait
from autosched.target import Target, TargetError
from benchmarks.robustness.chaos import FATAL_SIGNALS
from support import children
from support.children import eventually, fatal_import, is_gone

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


@pytest.fixture
def worker():
    with Worker("test worker") as worker:
        yield worker


def test_one_child_serves_many_calls_and_large_values(worker):
    pid = worker.call(os.getpid)
    assert pid != os.getpid()
    assert worker.call(bytes.upper, b"a" * 5_000_000) == b"A" * 5_000_000
    assert worker.call(os.getpid) == pid


def test_an_exception_comes_back_as_text_and_the_child_lives_on(worker):
    pid = worker.call(os.getpid)
    with pytest.raises(failures.Raised, match="ZeroDivisionError") as caught:
        worker.call(divmod, 1, 0)
    assert "Traceback" in caught.value.__notes__[0]
    with pytest.raises(TargetError, match="vulkan"):
        worker.call(Target, "vulkan")
    assert worker.call(os.getpid) == pid


@posix
def test_a_segfault_is_named_and_the_next_call_gets_a_new_child(worker):
    worker.holds["note"] = worker.call(os.getpid)
    with pytest.raises(failures.Crashed, match=r"SIGSEGV|SIGBUS"):
        worker.call(children.segfault)
    assert not worker.holds
    assert worker.call(abs, -2) == 2


def test_a_death_is_reported_with_the_last_output(worker):
    with pytest.raises(failures.Crashed, match=r"(?s)status 3.*no more ideas"):
        worker.call(children.die_saying, "no more ideas")


def test_a_hung_child_is_killed_with_its_children_and_the_next_call_succeeds(worker):
    pids = [worker.call(os.getpid), worker.call(children.start_grandchild)]
    with pytest.raises(failures.TimedOut, match=r"0\.2 s"):
        worker.call(children.hang_in_native_code, timeout=0.2)
    assert eventually(lambda: all(map(is_gone, pids)))
    assert worker.call(abs, -2, timeout=5) == 2


def test_the_time_to_start_does_not_count_against_a_call(tmp_path, monkeypatch):
    (tmp_path / "slow_import.py").write_text("import time; time.sleep(1.2)")
    monkeypatch.syspath_prepend(tmp_path)
    inspect, late = Child.inspect, time.monotonic() + 1

    def until_it_is_ready(child):  # the worst moment for it to become so
        eventually(lambda: child.ready or time.monotonic() < late)
        return inspect(child)

    monkeypatch.setattr(Child, "inspect", until_it_is_ready)
    with Worker("test worker", preload=["slow_import"]) as worker:
        assert worker.call(abs, -2, timeout=0.8) == 2


@pytest.mark.parametrize("how", ["kill", "terminate", "suspend"])
def test_a_signal_from_outside_is_noticed_without_a_timeout(worker, how):
    pid = worker.call(os.getpid)
    getattr(psutil.Process(pid), how)()
    with pytest.raises(failures.Killed):
        worker.call(time.sleep, b"more than a pipe holds" * 100_000)
    assert eventually(lambda: is_gone(pid))
    assert worker.call(abs, -2) == 2


def test_a_death_between_two_calls_is_not_blamed_on_the_second(worker):
    pid = worker.call(children.die_soon)
    assert eventually(lambda: is_gone(pid))
    time.sleep(0.1)
    with pytest.raises(failures.Killed, match="between two calls"):
        worker.call(abs, -2)


def test_lost_children_are_counted_by_cause(worker):
    with counting_losses(losses := Counter()):
        for function, *args in [(os._exit, 3), (time.sleep, 30), (divmod, 1, 0)]:
            with pytest.raises(failures.WorkerError):
                worker.call(function, *args, timeout=1)
    assert losses == {"test worker crashed": 1, "test worker timed out": 1}


@pytest.mark.parametrize(
    ("membership", "file"), [("0::/a/b", "a/memory.max"), ("4:memory:/hidden", "memory/memory.limit_in_bytes")]
)
def test_a_containers_memory_counts_in_place_of_the_machines(tmp_path, membership, file):
    assert usable_memory(tmp_path) == psutil.virtual_memory().total
    for name, text in [("proc/self/cgroup", membership), (f"sys/fs/cgroup/{file}", "1000000")]:
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    assert usable_memory(tmp_path) == 1_000_000


def test_a_message_with_any_byte_changed_is_garbage():
    write_frame(stream := io.BytesIO(), b"an answer")
    whole = stream.getvalue()
    assert read_frame(io.BytesIO(whole)) == b"an answer"
    for n in range(len(whole)):
        with pytest.raises(Garbled):
            read_frame(io.BytesIO(whole[:n] + bytes([whole[n] ^ 0x40]) + whole[n + 1 :]))


def test_runaway_memory_is_stopped():
    with Worker("test worker", memory_limit=150 << 20) as worker, pytest.raises(failures.OutOfMemory, match="150 MiB"):
        worker.call(children.hoard_memory)


def test_printing_and_reading_do_not_disturb_the_answers(worker):
    assert worker.call(children.print_garbage) == ""
    assert worker.call(abs, -2) == 2


def test_garbage_among_the_answers_ends_the_child(worker):
    with pytest.raises(failures.Crashed, match="garbage"):
        worker.call(children.write_garbage_to_every_pipe)
    assert worker.call(abs, -2) == 2


@posix
@pytest.mark.parametrize("number", FATAL_SIGNALS, ids=lambda number: number.name)
def test_a_child_that_gets_a_fatal_signal_as_it_starts_is_started_again(number, tmp_path, monkeypatch):
    preload = fatal_import(tmp_path, monkeypatch, f"signal.raise_signal({number})", times=1)
    with counting_losses(losses := Counter()), Worker("test worker", preload=preload) as worker:
        assert worker.call(abs, -2) == 2
    assert losses.total() == 1


@pytest.mark.parametrize("death", ["os.abort()", "raise MemoryError"])
def test_only_several_failed_starts_in_a_row_end_a_call(death, tmp_path, monkeypatch):
    with Worker("test worker", preload=fatal_import(tmp_path, monkeypatch, death, times=2)) as worker:
        for _ in range(2):
            assert worker.call(abs, -2) == 2
            worker.close()
            (tmp_path / "deaths").unlink()
        fatal_import(tmp_path, monkeypatch, death, times=1000)
        with pytest.raises(failures.StartFailed, match=r"as it started, which failed \d+ times in a row"):
            worker.call(abs, -2)


@posix
def test_a_signal_that_no_fault_raises_is_not_blamed_on_the_call(worker):
    with pytest.raises(failures.Killed, match="SIGUSR1"):
        worker.call(signal.raise_signal, signal.SIGUSR1)


def test_a_failed_import_is_a_failure_to_start():
    with pytest.raises(failures.StartFailed, match="No module named 'not_installed'"):
        Worker("test worker", preload=["not_installed"]).call(abs, 1)


def test_a_missing_interpreter_is_a_failure_to_start(worker, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    with pytest.raises(failures.StartFailed, match="could not start"):
        worker.call(abs, 1)


def test_waiting_gives_the_finished_workers_or_none_at_the_deadline(worker):
    with Worker("quick worker") as quick:
        worker.submit(time.sleep, 60)
        quick.submit(abs, -2)
        assert wait([worker, quick]) == [quick]
        assert wait([worker], time.monotonic() + 0.05) == []


@posix
def test_an_interrupted_call_leaves_no_answer_for_the_next(worker):
    worker.call(abs, 1)
    threading.Timer(0.1, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        worker.call(time.sleep, 30)
    assert worker.call(abs, -2) == 2


def test_a_child_outlives_the_thread_that_started_it(worker):
    pids = []
    thread = threading.Thread(target=lambda: pids.append(worker.call(os.getpid)))
    thread.start()
    thread.join()
    assert pids == [worker.call(os.getpid)]


def test_a_forgotten_worker_takes_its_child_along():
    pid = Worker("test worker").call(os.getpid)
    assert eventually(lambda: is_gone(pid))


@posix
def test_replacing_children_leaks_no_file_and_no_thread(worker):
    files, threads = psutil.Process().num_fds(), threading.active_count()
    for _ in range(3):
        worker.call(abs, 1)
        worker.close()
    assert eventually(lambda: psutil.Process().num_fds() <= files and threading.active_count() <= threads)
