import json

import pytest

import autosched
from autosched.cli.main import main
from autosched.schedule.nest import resolve

WORKLOAD = """
import autosched
from autosched import te

@autosched.register_workload
def old_product(shape, dtype):
    x, w, r = te.placeholder(shape, dtype), te.placeholder(shape, dtype), te.reduce_axis((0, shape[1]))
    return [x, w, te.compute(shape, lambda i, j: te.sum(x[i, r] * w[r, j], axis=r))]
"""
ARGS = ((128, 128), "float32")


def line(name="old_product", target="llvm -keys=cpu", rows=(2, 4, 4), cost=1e-3, error=0):
    steps = [["SP", 2, 0, 128, rows, 1], ["SP", 2, 4, 128, [1, 2, 32], 1], ["SP", 2, 8, 128, [16], 1], ["AN", 2, 9, 2]]
    return json.dumps({"i": [[json.dumps([name, *ARGS]), target, []], [[], steps]], "r": [[cost], error, 1, 1]})


@pytest.fixture
def log(tmp_path):
    lines = ["# old", line(rows=(1, 4, 4), cost=2e-3), line(), line(), line(error=4), line(target="cuda")]
    (tmp_path / "old.json").write_text("\n".join([*lines, line("0123456789abcdef" * 2), line("other")]) + "\n")
    return tmp_path / "old.json"


def outer_tiles(inp):
    [nest] = (each for each in resolve(inp.state.state()).values() if each.analysis.reduction)
    return nest.tiles[0, 0, 0], nest.tiles[0, 0, 1], nest.tiles[0, 1, 2]


def test_resuming_measures_its_tiles_again_after_the_default_and_explains_the_rest(log):
    exec(WORKLOAD, {})
    task = autosched.SearchTask("old_product", ARGS, target="llvm -num-cores=1")
    options = autosched.TuningOptions(3, verbose=0, measure_callbacks=[autosched.RecordToFile(log)])
    reasons = "1 of a failed trial; 1 for a GPU; 1 of a network's task, .* hash .*; 1 of 'other', which is not being"
    with pytest.warns(UserWarning, match=reasons):
        summary = autosched.TaskScheduler([task], load_log_file=log).tune(options)
    assert (summary.resumed_trials, summary.failures) == (0, {})
    tiles = sorted(outer_tiles(inp) for inp, _ in autosched.load_records(log)[1:])
    assert all(64 <= columns < 128 and terms == 16 for _, columns, terms in tiles)  # in whole register tiles
    assert 16 <= tiles[0][0] < 32 <= tiles[1][0] < 48


def test_the_command_converts_what_a_file_of_workloads_registers(log, tmp_path, capsys):
    (tmp_path / "mine.py").write_text(WORKLOAD)
    new = tmp_path / "new.json"
    assert (
        main(["records", "import", str(log), "--workloads", str(tmp_path / "mine.py"), "-o", str(new), "--json"]) == 0
    )
    result = json.loads(capsys.readouterr().out)
    assert (result["read"], result["written"], list(result["unused"].values())) == (7, 3, [1] * 4)
    assert autosched.SearchTask("old_product", ARGS).print_best(new)
    assert main(["records", "import", str(log), "--workloads", "missing.py", "-o", str(tmp_path / "none")]) == 2


@pytest.mark.parametrize(
    "damage", [("[[]", "[3"), ('"SP", 2, 0', '"SP", null, 0'), ("[[0.001]", '["x"'), ("[\\", "{\\")]
)
def test_a_damaged_line_is_reported_by_its_number(tmp_path, damage):
    (tmp_path / "old.json").write_text("\n" + line().replace(*damage).replace("[3, [[", "[3, 4, [["))
    with pytest.warns(UserWarning, match="skipped line 2"):
        assert autosched.load_records(tmp_path / "old.json") == []
