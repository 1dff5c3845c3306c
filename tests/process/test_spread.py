import functools
import math
import os
import time

import psutil

from autosched.process.spread import Spread
from support.children import eventually, fatal_import


def spread(name, function, calls, count, *deadline):
    with Spread(name, [function.__module__], count) as children:
        yield from children.run(function, calls, *deadline)


def test_calls_are_shared_between_children_that_then_end():
    pids = dict(spread("child", os.getpid, [()] * 5, 2))
    assert sorted(pids) == [0, 1, 2, 3, 4] and len(set(pids.values()) - {os.getpid()}) == 2
    assert eventually(lambda: not any(map(psutil.pid_exists, pids.values())))


def test_a_call_that_fails_or_is_late_is_left_out():
    assert dict(spread("child", math.sqrt, [(4,), (-1,), (9,)], 2)) == {0: 2, 2: 3}
    assert dict(spread("child", os._exit, [(3,), (3,)], 1)) == {}
    assert dict(spread("child", time.sleep, [(600,)], 2, time.monotonic() + 0.1)) == {}


def test_a_child_that_dies_as_it_starts_loses_no_call(tmp_path, monkeypatch):
    [name] = fatal_import(tmp_path, monkeypatch, "os.abort()", times=1)
    function = functools.partial(abs)
    function.__module__ = name
    assert dict(spread("child", function, [(-1,), (-2,)], 1)) == {0: 1, 1: 2}
