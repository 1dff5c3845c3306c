"""`autosched worker`"""

from argparse import Namespace

from autosched.cli.machines import own_runner, security_of
from autosched.cli.serving import announce, serve
from autosched.errors import ArgumentError
from autosched.measure.fleet.servers import work
from autosched.measure.fleet.tracker import Tracker
from autosched.measure.runner import LocalRunner
from autosched.progress.display import open_display
from autosched.target import Target


def run(options: Namespace) -> None:
    def joined(machine: str) -> None:
        announce(options, f"Measuring on {machine} as {options.key!r}.", key=options.key, machine=machine)

    if not options.key:
        raise ArgumentError("--key must name the kind of machine, such as rasp4b.")
    runner, target = own_runner(options), Target(options.target)
    if isinstance(runner, LocalRunner) and target.is_gpu:
        runner.lent = target
    elif target != Target():
        raise ArgumentError('A worker\'s --target is "cuda" or "opencl", for a GPU of the machine that it runs on.')
    host, port = options.tracker
    tracker = Tracker(host, port, security_of(options))
    serve(work(tracker, options.key, runner, joined, open_display(1).say))
