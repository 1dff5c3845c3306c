"""`autosched worker`"""

from argparse import Namespace

from autosched.cli.machines import own_runner, security_of
from autosched.cli.serving import announce, serve
from autosched.errors import ArgumentError
from autosched.measure.fleet.servers import work
from autosched.measure.fleet.tracker import Tracker
from autosched.progress.display import open_display


def run(options: Namespace) -> None:
    def joined(machine: str) -> None:
        announce(options, f"Measuring on {machine} as {options.key!r}.", key=options.key, machine=machine)

    if not options.key:
        raise ArgumentError("--key must name the kind of machine, such as rasp4b.")
    host, port = options.tracker
    tracker = Tracker(host, port, security_of(options))
    serve(work(tracker, options.key, own_runner(options), joined, open_display(1).say))
