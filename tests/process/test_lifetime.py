import os
import signal
import subprocess
import sys

import psutil
import pytest

from autosched.process.failures import Crashed
from autosched.process.worker import Worker
from support import children
from support.children import eventually, is_gone, run_script, script

PARENT = """
import os, time
from autosched.process.worker import Worker
from support import children
worker = Worker("test worker")
pids = [worker.call(os.getpid), worker.call(children.start_grandchild)]
{action}
print(*pids, flush=True)
time.sleep(60)
"""
HANG = "worker.submit(children.hang_in_native_code, 'hanging'); children.eventually(lambda: os.path.exists('hanging'))"
STOP = "import psutil; psutil.Process(pids[0]).suspend()"
FORK = "if not os.fork(): time.sleep(8); os._exit(0)"


def on(*platforms):
    return pytest.mark.skipif(sys.platform not in platforms, reason=f"only {platforms} can do this")


@pytest.mark.parametrize(
    "action",
    [
        pytest.param("worker.submit(time.sleep, 60)", id="busy"),
        pytest.param(HANG, id="in native code that holds the lock", marks=on("linux", "win32")),
        pytest.param(STOP, id="stopped"),
        pytest.param(FORK, id="its pipes held by a fork of the parent", marks=on("linux", "darwin")),
    ],
)
def test_no_descendant_is_left_5_s_after_the_parent_is_killed(action, tmp_path):
    command = [sys.executable, "-c", script(PARENT.format(action=action))]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=tmp_path) as parent:
        pids = list(map(int, parent.stdout.readline().split()))
        descendants = psutil.Process(parent.pid).children(recursive=True)
        parent.kill()
    try:
        assert len(pids) == 2
        assert eventually(lambda: all(map(is_gone, pids)), 5)
    finally:
        for process in descendants:
            if not is_gone(process.pid):
                process.kill()


@on("linux", "darwin")
def test_a_fork_that_exits_leaves_the_parents_child_alone():
    source = """
import os
from autosched.process.worker import Worker
worker = Worker("test worker")
pid = worker.call(os.getpid)
if not os.fork():
    sys.exit()
os.wait()
print(worker.call(os.getpid) == pid)
"""
    assert run_script(source) == "True\n"


@on("linux", "darwin")
@pytest.mark.parametrize("closed", [[0], [2], [0, 2]])
def test_a_child_may_print_when_its_parent_has_closed_a_standard_stream(closed):
    source = f"""
import os
from autosched.process.worker import Worker
from support import children
[*map(os.close, {closed})]
print(repr(Worker("test worker").call(children.print_garbage)))
"""
    assert run_script(source) == "''\n"


@on("linux", "darwin")
def test_a_child_that_does_not_lead_its_group_ends_alone():
    child = script("""
import os, time
from autosched.process.lifetime import die_with_parent
lifeline, held = os.pipe()
die_with_parent(os.getppid() if sys.platform == "linux" else -1, lifeline)
os.close(held)
time.sleep(30)
""")
    orphan = child.replace("os.close(held)", "").replace("os.getppid()", "-1")
    source = f"""
import subprocess
print([subprocess.run([sys.executable, "-c", each]).returncode for each in {[child, orphan]!r}])
"""
    assert run_script(source, start_new_session=True) == "[-9, -9]\n"


@on("linux", "darwin")
def test_the_number_of_a_child_that_has_been_reaped_is_not_signalled(monkeypatch):
    with Worker("test worker") as worker:
        os.kill(pid := worker.call(os.getpid), signal.SIGKILL)
        os.waitpid(pid, 0)
        monkeypatch.setattr(os, "killpg", lambda *_: pytest.fail("the number may be another's by now"))


@on("linux", "win32")
def test_a_child_that_crashes_takes_its_children_along():
    with Worker("test worker") as worker:
        grandchild = worker.call(children.start_grandchild)
        with pytest.raises(Crashed):
            worker.call(os._exit, 3)
        assert eventually(lambda: is_gone(grandchild))
