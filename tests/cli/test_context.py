"""What `--shape` means for each kind of name."""

import onnx
import pytest

from autosched.cli.context import ModelContext
from autosched.cli.parser import make_parser
from support.models import Net

pytestmark = pytest.mark.filterwarnings("ignore:There is no record")


def buckets(folder, declared, *shapes):
    net = Net()
    onnx.save(net.model(*(net.Relu(net.input((1,), dims)) for dims in declared)), path := folder / "net.onnx")
    options = make_parser().parse_args(["tasks", str(path), "--threads=1", *(f"--shape={each}" for each in shapes)])
    return [tuple(bucket.values()) for bucket in ModelContext(options).compile([]).buckets]


@pytest.mark.parametrize("text", ["x0=1,3,8,8", "x0=[1, 3, 8, 8]", "x0 = (1,3,8,8)", "x0:1x3x8x8", "x0=1*3*8*8"])
def test_an_inputs_shape_may_be_written_with_commas_or_in_brackets(tmp_path, text):
    assert buckets(tmp_path, [["n", 3, "h", "w"]], text) == [((1, 3, 8, 8),)]


def test_a_size_may_be_zero(tmp_path):
    assert buckets(tmp_path, [[2, "past"], [2, "n"]], "past=0", "n=4") == [((2, 0), (2, 4))]


@pytest.mark.parametrize(
    ("declared", "shapes", "expected"),
    [
        ([["b", "n"]], ["x0=1x128"], [((1, 128),)]),
        ([["b", "n"]], ["b=1", "n=16,32"], [((1, 16),), ((1, 32),)]),
        ([["b", "n"]], ["b=1,2", "n=16,32"], [((1, 16),), ((2, 32),)]),
        ([["b", "n"]], ["x0=1x16,1x32"], [((1, 16),), ((1, 32),)]),
        ([["b", "n"]], ["x0=[1,16],[1,32]"], [((1, 16),), ((1, 32),)]),
        ([["n"]], ["x0=16"], [((16,),)]),
        ([["n"]], ["x0=16,32"], [((16,),), ((32,),)]),
        ([["b", "c"], ["n"]], ["x0=1,3", "n=16,32"], [((1, 3), (16,)), ((1, 3), (32,))]),
    ],
)
def test_several_sizes_that_are_no_shape_are_buckets(tmp_path, declared, shapes, expected):
    assert buckets(tmp_path, declared, *shapes) == expected
