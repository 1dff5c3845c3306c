"""The commands and their flags. Nothing heavy is imported here, so that `--help` is quick."""

import os
import time
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from typing import Any

from autosched.cli import values
from autosched.version import __version__


def make_parser() -> ArgumentParser:
    parser = ArgumentParser(
        "autosched",
        description="Search for fast CPU or GPU code for a neural network.",
        epilog="example:\n  autosched tune model.onnx --time 5m\n  autosched bench model.onnx --against onnxruntime",
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"autosched {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    tune = _on_model(commands, "tune", "tune a model, resuming from its records", "model.onnx --time 10m --threads 4")
    tune.set_defaults(started=time.monotonic())
    about = "for the whole command, such as 30s, 5m or 1h30m (default: until the gains dry up)"
    tune.add_argument("--time", type=values.duration, help=about)
    tune.add_argument("--trials", type=values.natural, metavar="N", help="stop after N new trials")
    tune.add_argument("--seed", type=values.natural, metavar="N", help="seed of the search")
    tune.add_argument("--timeout", type=values.duration, default=10, help="for running one candidate (default: 10s)")
    _add_timing(tune)
    tune.add_argument("--quiet", action="store_true", help="show no progress")

    _on_model(
        commands, "tasks", "list a model's subgraphs, their best times and their room to the roofline", "resnet18"
    )

    bench = _on_model(commands, "bench", "time a model, whole and by layer", "model.onnx --against onnxruntime")
    _add_timing(bench)

    export = _on_model(commands, "export", "write a model as a C library", "model.onnx -o build --name my_model")
    export.add_argument("-o", "--output", required=True, metavar="DIR", help="the folder to write into")
    export.add_argument("--name", default="network", help="of the files and the C functions (default: network)")
    _add_force(export)

    cache = _command(commands, "cache", "show or clear the compiled networks that are kept", "cache clear")
    cache.add_argument("action", nargs="?", choices=["show", "clear"], default="show", metavar="show|clear")

    tracker = _command(commands, "tracker", "start a fleet's tracker", "tracker --host 0.0.0.0 --port 9190")
    tracker.add_argument("--host", default="127.0.0.1", help="whoever can reach it can run code (default: 127.0.0.1)")
    tracker.add_argument("--port", type=values.port, default=9190, help="default: 9190")
    _add_tls(tracker)

    example = "worker --tracker 192.168.1.2:9190 --key phone --device adb://SERIAL"
    worker = _command(commands, "worker", "measure for a tracker, on this machine or on a device", example)
    _add_gpu(worker, "lend")
    _add_device(worker)
    _add_fleet(worker, required=True)

    about = "check this machine, a device or a fleet's workers"
    doctor = _command(commands, "doctor", about, "doctor --device ssh://pi@board")
    _add_gpu(doctor, "check")
    _add_device(doctor)
    _add_fleet(doctor)

    report = _command(commands, "report", "plot a tuning run in one HTML file", "report model.autosched.json")
    report.add_argument("files", nargs="+", metavar="FILE")
    report.add_argument("-o", "--output", default="report.html", metavar="FILE", help="default: report.html")
    _add_force(report)

    about = "inspect, distil, join or import record files"
    actions = _described(commands, "records", about, "records show model.autosched.json").add_subparsers(
        dest="action", required=True
    )
    for name, about, example in (
        ("show", "list the tasks and machines in record files", "model.autosched.json"),
        ("best", "keep each task's best record on each machine", "model.autosched.json -o best.json"),
        ("merge", "join files, without duplicates and damaged lines", "laptop.json server.json -o all.json"),
        ("import", "measure the schedules of TVM's auto_scheduler", "old.json --workloads mine.py -o new.json"),
    ):
        action = _command(actions, name, about, f"records {name} {example}")
        action.add_argument("files", nargs="+", metavar="FILE")
        if name != "show":
            action.add_argument("-o", "--output", required=True, metavar="FILE", help="a new or an empty file")
            _add_force(action, "replace the output if it exists")
        if name == "import":
            action.set_defaults(command="records_import")
            about = "a Python file to run, which registers the log's workloads; may be repeated"
            action.add_argument("--workloads", action="append", default=[], metavar="FILE.py", help=about)
            _add_machine(action)
    return parser


def _described(commands: Any, name: str, about: str, example: str) -> ArgumentParser:
    parser: ArgumentParser = commands.add_parser(
        name,
        help=about,
        description=f"{about[0].upper()}{about[1:]}.",
        epilog=f"example:\n  autosched {example}",
        formatter_class=RawDescriptionHelpFormatter,
    )
    return parser


def _command(commands: Any, name: str, about: str, example: str) -> ArgumentParser:
    parser = _described(commands, name, about, example)
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    parser.add_argument("--debug", action="store_true", help="log every round, failure and child process")
    return parser


def _on_model(commands: Any, name: str, about: str, example: str) -> ArgumentParser:
    parser = _command(commands, name, about, f"{name} {example}")
    parser.add_argument("model", metavar="MODEL", help="an ONNX file, or a built-in network such as mobilenet")
    parser.add_argument(
        "--shape",
        type=values.shape,
        action="append",
        default=[],
        metavar="NAME=SIZE",
        help="fix an input (ids=1x128) or a dimension (length=128; length=16,32 for buckets); may be repeated",
    )
    parser.add_argument(
        "--typical",
        type=values.shape,
        action="append",
        default=[],
        metavar="NAME=SIZES",
        help="the sizes to tune an open dimension for (length=16,64,256); may be repeated",
    )
    about = "default: <model's stem>.autosched.json in this folder"
    parser.add_argument("--records", type=os.path.expanduser, metavar="FILE", help=about)
    parser.add_argument("--exact", action="store_true", help="use no fast algorithm, such as Winograd's")
    about = "narrow a float model's products; tune and bench then print the error that this makes"
    parser.add_argument("--precision", type=str.lower, choices=["bfloat16", "int8", "int4"], help=about)
    about = "an input and the output that feeds it on the next run; may be repeated. auto pairs a decoder's cache"
    parser.add_argument("--state", type=values.state, action="append", default=[], metavar="INPUT=OUTPUT", help=about)
    about = 'a Python file whose dictionary `operators` maps "domain.Name" to a definition in te'
    parser.add_argument("--operators", type=os.path.expanduser, metavar="FILE.py", help=about)
    _add_machine(parser)
    return parser


def _add_timing(parser: ArgumentParser) -> None:
    about = "also time this engine, and compare the outputs"
    parser.add_argument("--against", type=str.lower, choices=["onnxruntime"], help=about)
    about = "arrays by input name (default: random)"
    parser.add_argument("--inputs", type=os.path.expanduser, metavar="FILE.npz", help=about)


def _add_force(parser: ArgumentParser, about: str = "replace files of another kind too") -> None:
    parser.add_argument("--force", action="store_true", help=about)


def _add_machine(parser: ArgumentParser) -> None:
    about = 'such as "llvm -mcpu=x86-64-v3", "cuda" or "opencl" (default: this machine\'s CPU)'
    parser.add_argument("--target", default="llvm", help=about)
    parser.add_argument("--threads", type=values.count, metavar="N", help="default: all the cores that may be used")
    _add_device(parser)
    _add_fleet(parser)


def _add_gpu(parser: ArgumentParser, verb: str) -> None:
    parser.add_argument("--target", default="llvm", help=f'"cuda" or "opencl", to {verb} a GPU instead of the CPU')


def _add_device(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("a device without Python")
    group.add_argument("--device", metavar="ADDRESS", help="ssh://user@host:port, adb://serial or local")
    group.add_argument("--remote-dir", metavar="DIR", help="a folder there in which programs can run")
    group.add_argument("--launcher", type=values.words, metavar="COMMAND", help='goes before them, as in "taskset f0"')


def _add_fleet(parser: ArgumentParser, *, required: bool = False) -> None:
    group = parser.add_argument_group("a fleet")
    group.add_argument("--tracker", type=values.endpoint, metavar="HOST:PORT", required=required, help="its address")
    group.add_argument("--key", required=required, help="names one kind of machine there")
    _add_tls(group)


def _add_tls(parser: Any) -> None:
    parser.add_argument("--tls", nargs=3, metavar=("CA", "CERT", "KEY"), help="PEM files, to encrypt and authenticate")
