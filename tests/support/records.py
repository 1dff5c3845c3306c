"""Made-up records, for tests that need no measuring."""

from dataclasses import replace

from autosched.records.record import ErrorNo, MeasureInput, MeasureResult
from autosched.schedule.schedule import Schedule
from autosched.schedule.steps import Tile
from autosched.task import Task
from support.definitions import matmul
from support.targets import pinned

ZEN = replace(
    pinned("llvm -mtriple=x86_64-linux-gnu -mcpu=x86-64-v3 -num-cores=4").hardware, cpu="znver3", model="Some Zen"
)


def product(m=32, n=48, k=16, **options):
    return Task(matmul(m, n, k, **options), desc=f"product {m}x{n}x{k}")


def tiled(task, size):
    return Schedule(task, "direct", (Tile("t2", "i0", (size, 1, 1)),))


def record(task, seconds, hardware=ZEN, size=None):
    """A failure for `seconds=None`. The schedule follows from the time, unless a tile size is given."""
    inp = MeasureInput(task, hardware, tiled(task, size or round(1000 * (seconds or 0)) + 1))
    if seconds is None:
        return inp, MeasureResult((), ErrorNo.RUNTIME, "the runner died of SIGSEGV", 0.05)
    return inp, MeasureResult((seconds, seconds), all_cost=0.05)


def write(path, records):
    from autosched import save_records

    save_records(path, [inp for inp, _ in records], [res for _, res in records])
    return path


def essence(records):
    return [(inp.task.key, inp.hardware, inp.state, tuple(res.costs), res.error_no) for inp, res in records]
