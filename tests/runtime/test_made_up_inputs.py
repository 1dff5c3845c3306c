"""A model for which no made-up input is valid is timed all the same."""

import numpy as np
import pytest

import autosched
from support.models import table_of_years

pytestmark = pytest.mark.filterwarnings("ignore:There is no record")


@pytest.fixture(scope="module")
def net():
    return autosched.compile(table_of_years(), target="llvm -num-cores=1")


def test_it_is_profiled(net):
    assert [layer.seconds > 0 for layer in net.profile() if "gather" in layer.desc] == [True]


def device():
    pytest.importorskip("ziglang", reason="it links a device's programs")
    return autosched.DeviceRunner("local")


@pytest.mark.parametrize(
    "runner",
    [
        pytest.param(lambda: None, id="here"),
        pytest.param(autosched.LocalRunner, id="child", marks=pytest.mark.long),
        pytest.param(device, id="device", marks=pytest.mark.long),
    ],
)
def test_it_is_timed_but_inputs_that_were_given_are_still_checked(net, runner):
    assert net.benchmark(runner=runner()).median > 0
    with pytest.raises(autosched.AutoschedError, match="out of range"):
        net.benchmark({"x0": np.int64([1999, 2000, 2001, 2030])}, runner=runner())
