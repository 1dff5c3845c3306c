"""`autosched tracker`"""

from argparse import Namespace

from autosched.cli.machines import security_of
from autosched.cli.serving import announce, serve
from autosched.measure.fleet.servers import track
from autosched.measure.fleet.tracker import check_installed


def run(options: Namespace) -> None:
    def listening(address: str) -> None:
        announce(options, f"Listening on {address}. Whoever can reach it can run code on its workers.", address=address)

    check_installed()
    serve(track(options.host, options.port, security_of(options), listening))
