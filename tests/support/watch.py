"""A pytest plugin that holds a run to one memory budget, and leaves a trace in case the machine goes down anyway."""

import contextlib
import os
import sys
import threading
import time

import psutil
import pytest

from autosched.process.container import usable_memory
from autosched.target.cores import usable_cpus

_BYTES_PER_WORKER = 1536 << 20


def pytest_addoption(parser):
    parser.addoption("--announce", action="store_true", help="also print each line of build/tests.log")
    parser.addoption(
        "--memory-budget",
        type=int,
        default=usable_memory() * 3 // 4 >> 20,
        metavar="MIB",
        help="for pytest, its workers and all their children together",
    )


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers(config):
    return max(1, min(usable_cpus(), 8, (config.getoption("--memory-budget") << 20) // _BYTES_PER_WORKER))


def pytest_configure(config):
    config.pluginmanager.register(Watch(config))


class Watch:
    def __init__(self, config):
        self._config, self._log = config, config.rootpath / "build" / "tests.log"
        self._log.parent.mkdir(exist_ok=True)
        self._leads = not hasattr(config, "workerinput")
        self._overruns = []
        if self._leads:
            threading.Thread(target=self._guard, args=(config.getoption("--memory-budget"),), daemon=True).start()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item):
        self._write(_line(item.nodeid))
        return (yield)

    def pytest_runtest_logstart(self, nodeid):
        if self._leads and self._config.getoption("--announce"):
            terminal = self._config.pluginmanager.get_plugin("terminalreporter")
            terminal.write(f"\n{_line(nodeid)} ", flush=True)

    def pytest_terminal_summary(self, terminalreporter):
        for words in self._overruns:
            terminalreporter.write_line(words, red=True)

    def pytest_sessionfinish(self, session):
        if self._overruns:  # even if the product replaced the child, and its test passed
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _write(self, line):
        with open(self._log, "a", encoding="utf-8") as log:
            print(line, file=log, flush=True)
            os.fsync(log.fileno())

    def _guard(self, budget):
        while True:
            time.sleep(0.5)
            sizes = {}
            for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
                with contextlib.suppress(psutil.Error):
                    sizes[process] = process.memory_info().rss >> 20
            if sum(sizes.values()) > budget:
                largest = max(sizes, key=sizes.get)
                words = f"Over the budget of {budget} MiB: killed process {largest.pid}, with {sizes[largest]} MiB"
                self._overruns.append(words)
                self._write(_line(words))
                print(words, file=sys.__stderr__, flush=True)
                with contextlib.suppress(psutil.Error):
                    largest.kill()


def _line(words):
    now = time.strftime("%m-%d %H:%M:%SZ", time.gmtime())
    return f"{now} {psutil.virtual_memory().available >> 20} MiB free {words}"
