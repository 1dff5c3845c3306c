from dataclasses import replace

import pytest

from autosched.target import Target
from autosched.target.families import family_of


def hardware(cpu):
    return Target(f"llvm -mtriple=x86_64-linux-android -mcpu={cpu}").hardware


def test_a_family_follows_the_target_and_not_the_name_that_the_machine_is_sold_under():
    on_amd = replace(hardware("x86-64-v4"), model="AMD EPYC 9654")
    assert family_of(on_amd) == family_of(hardware("icelake-server")) != family_of(hardware("znver4"))


@pytest.mark.parametrize("name", ["znver9", "generic", "x86-64-v4"], ids=["newer", "unknown to LLVM", "a device"])
def test_a_zen_stays_one_under_another_name(name):
    zen = hardware("znver5")
    assert family_of(replace(zen, cpu=name, model="virtual")) == family_of(zen)
