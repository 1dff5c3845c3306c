import json

import numpy as np
import pytest

from autosched import te
from autosched.errors import ScheduleError
from autosched.schedule.merge import MergeAxes
from autosched.schedule.nest import resolve
from autosched.schedule.residues import SplitAxis
from autosched.schedule.rewrites import CacheRead, CacheWrite, Inline, RFactor
from autosched.schedule.schedule import Schedule, apply_steps
from autosched.schedule.state import WHOLE, State
from autosched.schedule.steps import Attach, Parallel, Reorder, Tile, Vectorize
from autosched.schedule.tables import factored, operations
from autosched.task import Task
from autosched.te.definition import define
from autosched.te.evaluate import evaluate
from support.definitions import conv, matmul, norm, random_inputs


def interleaved():
    x, w, r = te.placeholder((6,)), te.placeholder((2, 3)), te.reduce_axis((0, 3))
    return define([x, w, te.compute((8,), lambda i: te.sum(x[i // 2 + r] * w[i % 2, r], axis=r))], constants=[w])


def named(definition, label):
    return next(buffer.name for buffer in definition.buffers if buffer.label == label)


@pytest.mark.parametrize(
    ("definition", "step", "stages"),
    [
        (conv(5, 3, 4), Inline("t4"), 2),
        (matmul(5, 6, 7, constant=False), CacheRead("t2", "t1", 0), 2),
        (matmul(5, 6, 7), CacheWrite("t2"), 2),
        (norm(10, 7), RFactor("t2", "r0", 4), 3),
        (interleaved(), SplitAxis("t2", "i0", 2), 1),
    ],
)
def test_a_rewrite_keeps_the_result(definition, step, stages):
    rewritten, inputs = step.apply(State(definition)).definition, random_inputs(definition)
    assert len(rewritten.stages) == stages
    np.testing.assert_allclose(evaluate(rewritten, inputs)[0].ravel(), evaluate(definition, inputs)[0].ravel(), 1e-5)


def test_the_rows_of_a_pointwise_convolution_merge_and_those_under_a_window_do_not():
    def extents(definition):
        return [axis.extent for axis in MergeAxes().apply(State(definition)).definition.stages[-1].axes]

    assert extents(conv(7, 8, 16, kernel=1)) == [49, 16]
    assert extents(conv(7, 8, 16, kernel=3)) == [7, 7, 16]


def test_tiles_are_evened_out_in_every_row_of_a_population():
    state = Tile("t2", "i0", (WHOLE, WHOLE, np.array([12, 7, 100, 0]))).apply(State(matmul(49, 8, 8)))
    assert resolve(state, 4)["t2"].tiles[:, 2, 0].tolist() == [10, 7, 49, 1]


def test_an_attached_stage_computes_the_hull_of_what_a_tile_reads():
    definition = conv(12, 3, 4, stride=2)
    pad, parent = named(definition, "pad"), named(definition, "conv")
    steps = [Tile(parent, "i1", (2, 2, 1)), Attach(pad, parent, (0, 1))]
    assert resolve(apply_steps(State(definition), steps))[pad].extent.tolist() == [[1, 5, 13, 3]]


def test_a_schedule_survives_json_and_prints_its_loops():
    steps = Vectorize("t2", "i1", 8), Tile("t2", "i0", (8, 8, 4)), Reorder("t2", 0, (1, 0)), Parallel("t2", (2,))
    schedule = Schedule(Task(matmul(16, 24, 5)), "direct", steps)
    assert Schedule.from_json(schedule.task, json.loads(json.dumps(schedule.to_json()))) == schedule
    assert str(schedule).splitlines()[:2] == ["parallel i0.0 (2 x 8)", "  for i0.2 (2 x 4)"]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (["tile", "t9", "i0", [1, 1, 1]], "no stage 't9'"),
        (["tile", "t2", "i7", [1, 1, 1]], "no axis 'i7'"),
        (["tile", "t2", "i0", [1]], "takes 3 numbers"),
        (["tile", "t2", "i0", [1, -1, 1]], "no step"),
        (["vectorize", "t2", "i0", 3], "power of two"),
        (["inline", "t2"], "cannot be inlined"),
        (["split_axis", "t2", "i0", 3], "to split by 3"),
        (["unheard_of"], "no step"),
    ],
)
def test_a_step_that_does_not_apply_is_refused_by_name(step, message):
    with pytest.raises(ScheduleError, match=message):
        Schedule.from_json(Task(matmul(4, 4, 4)), {"variant": "direct", "steps": [step]}).state()


def test_a_factored_table_gives_the_same_rows_in_fewer_operations():
    matrix = (1, 1, 1, 1, 1, 0), (0, 1, -1, 2, -2, 0), (0, 1, 1, 4, 4, 0), (0, 1, -1, 8, -8, 1)
    sums, rows = factored(matrix)
    known = list(np.eye(6))
    for terms in sums:
        known.append(sum(c * known[n] for c, n in terms))
    assert np.array_equal([sum(c * known[n] for c, n in terms) for terms in rows], matrix)
    assert operations(matrix) == 10
