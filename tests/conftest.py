import os

import pytest

from autosched.tuning import workloads

pytest_plugins = ["support.host", "support.watch"]

os.environ["AUTOSCHED_CACHE_GIB"] = "0"  # No test sees what another has compiled.
_LONG_TIMEOUT_S = 900
_LACKING_HARDWARE = "Skipped: the code is for "
"""How `why_not_runnable` begins."""


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a skip, unless this machine lacks the hardware")


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("long") and not item.get_closest_marker("timeout"):
            item.add_marker(pytest.mark.timeout(_LONG_TIMEOUT_S))


def _fail_if_skipped(report, config):
    skipped = report.skipped and not hasattr(report, "wasxfail")
    if skipped and config.getoption("--no-skips") and not report.longrepr[2].startswith(_LACKING_HARDWARE):
        report.outcome, report.longrepr = "failed", f"would be skipped: {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _fail_if_skipped((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _fail_if_skipped((yield), collector.config)


@pytest.fixture(autouse=True)
def own_workloads(monkeypatch):
    """What one test registers must not reach the next."""
    monkeypatch.setattr(workloads, "_registered", dict(workloads._registered))
