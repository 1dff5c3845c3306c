from types import SimpleNamespace

import psutil
import pytest

from autosched import LocalBuilder
from autosched.process.failures import Killed, OutOfMemory
from autosched.process.worker import Worker, wait
from support.children import eventually, hold_memory, is_gone


@pytest.fixture
def workers(monkeypatch):
    """On a machine of 800 MiB, half of which is the budget."""
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=800 << 20))
    with Worker("first") as first, Worker("second") as second, Worker("third") as third:
        yield first, second, third


def test_an_idle_child_makes_room_for_a_busy_one_and_no_call_is_blamed(workers):
    idle, busy, _ = workers
    pid = idle.call(hold_memory, 220)
    busy.submit(hold_memory, 220, 60)
    assert eventually(lambda: not wait([busy], 0) and is_gone(pid), 20)
    with pytest.raises(Killed):
        idle.call(abs, -2)
    assert idle.call(abs, -2) == 2


@pytest.mark.parametrize(("sizes", "failure"), [((1, 80, 330), OutOfMemory), ((140, 140, 140), Killed)])
def test_of_busy_children_the_largest_goes_and_is_blamed_only_if_it_took_most(workers, sizes, failure):
    for worker, size in zip(workers, sizes):
        worker.submit(hold_memory, size, 20)
    lost = wait(workers)[0]
    assert sizes[workers.index(lost)] == max(sizes)
    with pytest.raises(failure, match="the other children used more than 400 MiB"):
        lost.result()


def test_no_more_builders_start_than_the_budget_holds(workers):
    assert LocalBuilder().n_parallel == 1
