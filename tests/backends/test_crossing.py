import pytest

from autosched.backends.cpu.estimate.crossing import crossing_bytes, passed_on
from autosched.schedule.nest import resolve
from autosched.schedule.schedule import Schedule
from autosched.schedule.steps import Parallel, Reorder, Tile
from autosched.target import Setting, Target
from autosched.task import Task
from support.definitions import matmul, norm, softmax

TWO = Target("llvm -mcpu=x86-64-v3 -num-cores=2").hardware
IN_A_NETWORK = Setting(TWO, 1 << 24)


def split(stage, axis):
    ranks = [n != axis for n in range(len(stage.axes))]
    tile = Tile(stage.name, stage.axes[axis].name, (16, 16, 1))
    return tile, Reorder(stage.name, 0, tuple(map(int, ranks))), Parallel(stage.name, (len(ranks),))


def crossing(definition, steps, setting):
    nests = resolve(Schedule(Task(definition), "direct", tuple(steps)).state())
    return sum(float(crossing_bytes(nest, nests, setting)[0]) for nest in nests.values())


def test_in_a_network_only_a_split_by_rows_leaves_activations_in_their_cores():
    product = matmul(32, 2048, 256)
    [stage], (x, _, y) = product.stages, product.args
    assert crossing(product, split(stage, 0), IN_A_NETWORK) == 0
    assert crossing(product, split(stage, 1), IN_A_NETWORK) == x.nbytes / 2 + y.nbytes / 4
    assert crossing(product, (), IN_A_NETWORK) == (x.nbytes + y.nbytes) / 2
    assert crossing(product, split(stage, 1), Setting(TWO)) == 0


def test_a_temporary_crosses_where_its_reader_splits_it_otherwise():
    definition = softmax(32, 2048)
    *others, last = definition.stages
    by_rows = [step for stage in others for step in split(stage, 0)]
    assert crossing(definition, [*by_rows, *split(last, 0)], Setting(TWO)) == 0
    assert crossing(definition, [*by_rows, *split(last, 1)], Setting(TWO)) >= 32 * 2048
    assert crossing(definition, (), Setting(TWO)) == 0


def test_cores_that_store_into_one_page_get_in_each_others_way():
    product = matmul(256, 64, 16)
    assert crossing(product, split(product.stages[0], 1), Setting(TWO)) > 0
    assert crossing(product, split(product.stages[0], 0), Setting(TWO)) == 0


@pytest.mark.parametrize("definition", [matmul(4096, 4096, 4096), norm(64, 64)])
def test_what_fits_no_core_or_dwarfs_the_result_is_not_passed_on(definition):
    assert not passed_on(definition, IN_A_NETWORK)
