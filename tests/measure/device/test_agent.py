"""Through a relay, which a test stops as a lost link would: with no end of file."""

import contextlib
import dataclasses
import os
import time

import psutil
import pytest

from autosched.measure.device import agent as agent_module
from autosched.measure.device.address import Device
from autosched.process.failures import TimedOut
from support import devices
from support.children import eventually, is_gone

pytestmark = [pytest.mark.long, devices.needs_linker, devices.needs_linux]


@pytest.fixture
def agent(tmp_path, monkeypatch):
    monkeypatch.setattr(agent_module, "SILENCE_S", 2, raising=False)
    device = dataclasses.replace(Device.of("local", str(tmp_path), None), shell=("sh", "-c", "cat | sh | cat"))
    with contextlib.closing(agent_module.Agent(device)) as agent:
        yield agent


def test_an_agent_that_is_idle_or_in_a_long_call_stays_while_its_link_does(agent):
    agent.start(b"#!/bin/sh\nexec sleep 60\n")
    with pytest.raises(TimedOut):
        agent.call(b"", 3)
    time.sleep(3)
    assert agent.allowed_cpus() == sorted(os.sched_getaffinity(0))


@pytest.mark.parametrize("moment", ["idle", "in a call", "answering", "receiving"])
def test_an_agent_does_not_outlive_a_silent_loss_of_its_link(agent, moment, tmp_path):
    request, header = agent_module._Request, agent_module._HEADER.pack
    large = os.fsencode(f"{agent.folder}/{agent.file_of(bytes(1 << 20))}")
    agent.start(b"#!/bin/sh\nexec sleep 60\n")
    processes = psutil.Process(agent._shell._process.pid).children(recursive=True)
    relays = [each for each in processes if each.name() == "cat"]
    last_words = {
        "idle": b"",
        "in a call": header(request.CALL, 600_000, 0),
        "answering": header(request.READ, 0, len(large)) + large,
        "receiving": header(request.PUT, len(large), 1 << 30) + large,
    }
    agent._shell.send(last_words[moment])
    time.sleep(0.3)
    try:
        for relay in relays:
            relay.suspend()
        assert len(relays) == 2 and len(processes) == 4
        assert eventually(lambda: all(is_gone(each.pid) for each in processes if each not in relays), 20)
        assert not list(tmp_path.iterdir())
    finally:
        for relay in relays:
            relay.kill()
