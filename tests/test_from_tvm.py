"""The table of docs/from-tvm.md, and TVM's other spellings."""

import re
from operator import attrgetter
from pathlib import Path
from types import SimpleNamespace

import pytest

import autosched
from autosched import te
from support.models import Net

PAGE = (Path(__file__).parents[1] / "docs/from-tvm.md").read_text(encoding="utf-8").partition("## Arguments")[2]
CELLS = re.findall(r"^\| `([\w.]+)` \|([\w ]*)\|([\w ]*)\|([\w ]*)\|$", PAGE, re.MULTILINE)
ROWS = {name: [each.split() for each in columns] for name, *columns in CELLS}


def doubled(n):
    return [x := te.placeholder((n,)), 2 * x]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    log, net = str(tmp_path_factory.mktemp("tvm") / "log.json"), Net()
    task, k = autosched.SearchTask(doubled, (8,)), te.reduce_axis((0, 4))
    task.tune(autosched.TuningOptions(1, verbose=0, measure_callbacks=[autosched.RecordToFile(log)]))
    (sch, args), idle = task.apply_best(log), autosched.TuningOptions(0, verbose=0)
    values = {
        "func f": doubled, "args": (8,), "target": "llvm", "desc name func_name key": "text", "tasks": [task],
        "task": task, "tuning_options tune_option": idle, "search_policy": "sketch.random", "print_mode": "asm",
        "log_file file_name filename records load_log_file": log, "mod": net.model(net.Relu(net.input((4,)))),
        "strategy": "round-robin", "alpha beta timeout cooldown_interval verbose priority": 1, "build_func": "ndk",
        "n_lines seed repeat number num_cores backward_window_size per_task_early_stopping init": 2, "port": 9190,
        "inputs inp": sch, "shape": (4,), "fcompute": lambda i: i, "dom": (0, 4), "expr axis": k,
        "builder runner": "local",
    }  # fmt: skip
    owners = {"SearchTask": task, "TaskScheduler": autosched.TaskScheduler([task]), "te": te}
    owners |= {"SketchPolicy": autosched.SketchPolicy(task), "XGBModel": autosched.XGBModel()}
    values = {name: each for names, each in values.items() for name in names.split()}
    return SimpleNamespace(values=values, owners=SimpleNamespace(**owners), args=args, task=task, log=log)


def test_the_table_has_been_read():
    assert len(ROWS) == 25 and all(any(row) for row in ROWS.values())


@pytest.mark.parametrize("name", ROWS)
def test_each_argument_does_what_the_page_says(name, made):
    function, (working, ignored, refused) = attrgetter(name)(made.owners if "." in name else autosched), ROWS[name]
    own = {"build": {"args": made.args}, "lower": {"args": made.args}, "RPCRunner": {"host": "localhost"}}
    given = {each: (made.values | own.get(name, {})).get(each) for each in working}
    function(**given, **dict.fromkeys(ignored, 1))
    for each in refused:
        with pytest.raises(autosched.AutoschedError, match=f"no {each}=. [A-Z]"):
            function(**given, **{each: 1})
    with pytest.raises(TypeError):
        function(**given, misspelt=1)


def test_arguments_go_in_tvms_order(made):
    task = autosched.SearchTask(
        doubled, (8,), None, None, "llvm", None, autosched.HardwareParams(3, 16, 64, 0, 0, 0, 0, 0)
    )
    assert (task.target.hardware.num_cores, task.target.hardware.vector_bytes) == (3, 16)
    resume = [autosched.PreloadMeasuredStates(made.log)]
    assert autosched.SketchPolicy(task, autosched.XGBModel(25, 100, 7), {}, 1, 0, resume).log_files == [made.log]
    assert "autosched_phase0" in made.task.print_best(made.log, "ll")
    for records, lines, count in ((made.log, 0, 0), (autosched.load_records(made.log), None, 1), (None, None, 0)):
        assert len(autosched.ApplyHistoryBest(records, lines, True).records) == count


@pytest.mark.parametrize(
    ("target", "triple", "cpu"),
    [
        ("llvm -keys=arm_cpu,cpu -device=arm_cpu -model=kirin970 -mtriple=arm64-linux-android", "android", "generic"),
        ("llvm -model=bcm2711 -mtriple=aarch64-linux-gnu -mcpu=cortex-a72 -link-params=0", "aarch64", "cortex-a72"),
        ("llvm -link-params -mcpu=generic -mtriple=x86_64-pc-linux-gnu -libs=cblas", "x86_64", "x86-64"),
        ({"kind": "llvm", "mcpu": "generic", "host": "llvm -mtriple=aarch64-linux-gnu"}, "aarch64", "generic"),
        ({"kind": "llvm", "mattr": ["+neon", "+lse"], "host": "llvm -mcpu=cortex-a76"}, "aarch64", "cortex-a76"),
    ],
)  # fmt: skip
def test_tvms_targets_are_understood(target, triple, cpu):
    hardware = autosched.Target(target).hardware
    assert triple in hardware.triple and hardware.cpu == cpu


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda: autosched.LocalRPCMeasureContext, "LocalRunner"),
        (lambda: te.create_schedule, "SearchTask"),
        (lambda: autosched.Target("llvm -model=bcm2837 -mtriple=armv7l-linux-gnueabihf"), "64-bit system"),
        (lambda: autosched.Target({"mcpu": "znver3"}), '"kind"'),
    ],
)
def test_what_is_missing_names_its_replacement(attempt, words):
    with pytest.raises(autosched.AutoschedError, match=words):
        attempt()
    assert not hasattr(autosched, "ComputeDAG")
