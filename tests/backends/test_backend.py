import re

import numpy as np
import pytest

from autosched.backends.build import compile_schedule
from autosched.schedule.schedule import Schedule
from autosched.schedule.steps import Tile
from autosched.task import Task
from autosched.te.evaluate import evaluate
from support.definitions import matmul, random_inputs
from support.programs import hardware_of, run


@pytest.mark.parametrize(("levels", "steps"), [("SSRSR", "01122"), ("SRSSR", "01122"), ("SSSRR", "01212")])
def test_loops_follow_the_levels_of_the_back_end(levels, steps):
    tiles = Tile("t2", "i0", (8, 4, 2)), Tile("t2", "r0", (4, 2))
    schedule = Schedule(Task(matmul(16, 1, 8)), "direct", tiles, levels)
    loops = re.findall(r"for (\w)0\.(\d)", str(schedule))
    assert loops == [("i" if level == "S" else "r", step) for level, step in zip(levels, steps)]
    inputs = random_inputs(schedule.task.definition, 0)
    [actual] = run(compile_schedule(schedule, hardware_of("host")), inputs, np.random.default_rng(0))
    np.testing.assert_allclose(actual, evaluate(schedule.task.definition, inputs)[0], rtol=1e-5, atol=1e-5)
