"""What builders and runners hand to each other, and how a child's failure becomes a trial's."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from autosched.errors import AutoschedError
from autosched.records.record import ErrorNo, MeasureInput, MeasureResult
from autosched.runtime.module import Module
from autosched.runtime.network.image import Image, RunResult
from autosched.target import Hardware

ATTEMPTS = 5
"""A trial whose worker is killed from outside is tried again, but not for ever: the system may be out of memory."""
_MESSAGE_LENGTH = 2000


@dataclass(frozen=True, slots=True)
class Candidate:
    """A schedule that has been built."""

    input: MeasureInput
    module: Module
    build_seconds: float


@dataclass(frozen=True, slots=True)
class Incumbent:
    """A task's best candidate so far, and the time that its record holds."""

    candidate: Candidate
    seconds: float


@runtime_checkable
class Runner(Protocol):
    """Checks and times candidates on some machine."""

    def start(self) -> None:
        """Begin to get ready, without waiting."""

    def accept(self, hardware: Hardware) -> None:
        """Raise an `AutoschedError` unless code for `hardware` can be run."""

    def run(
        self, candidates: Iterable[Candidate], best: Incumbent | None, deadline: float
    ) -> Iterator[tuple[int, MeasureResult]]:
        """Yield the positions and final results of candidates of one task, in any order.

        A result may be less than the best one before it only if the candidate is faster. At the `time.monotonic()`
        `deadline` the last candidates are left out. `all_cost` includes the time of the build.
        """

    def close(self) -> None:
        """Release everything at once. The runner may be started again."""


@runtime_checkable
class RemoteRunner(Runner, Protocol):
    """Measures on other machines."""

    width: int
    """The number of machines that work at once."""
    overlaps: bool
    """Whether it takes its candidates one by one, which are then built while it measures."""

    def machine(self) -> Hardware:
        """Connect, and describe the remote machine."""

    def run_remote(self, image: Image, bucket: int, inputs: Sequence[np.ndarray]) -> RunResult:
        """Run and time a whole network."""


def failed(error_no: ErrorNo, error: AutoschedError, seconds: float) -> MeasureResult:
    message = "\n".join(
        [str(error)[:_MESSAGE_LENGTH], *(n[-_MESSAGE_LENGTH:] for n in getattr(error, "__notes__", ()))]
    )
    return MeasureResult((), error_no, message, seconds)


def warn_of_cores(hardware: Hardware, usable: int, who: str) -> None:
    if hardware.num_cores > usable and not hardware.gpu:
        warnings.warn(
            f"The target has {hardware.num_cores} cores, but {who} may use only {usable}: the times will "
            f"mislead. Tune with -num-cores={usable}, or on a larger machine.",
            stacklevel=3,
        )
