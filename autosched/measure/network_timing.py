"""Timing layers inside their network, in a child. The code was checked in its trials, so any weights will do."""

import time
from dataclasses import dataclass

import numpy as np

from autosched.backends.cpu.runtime_support import runtime_support
from autosched.runtime.memory import allocate
from autosched.runtime.network.executor import Executor, made_up_inputs
from autosched.runtime.network.image import Bucket, Image
from autosched.runtime.network.workspace import Profile, Workspace
from autosched.target import Hardware

FEWEST_LAPS, _MOST_LAPS = 5, 60
_WEIGHT = 1e-4
"""Activations stay near the biases' size, however deep the network: no infinity and no denormal distorts a time."""


@dataclass(frozen=True, slots=True)
class Course:
    """One network in several lineups of its tasks' modules, which share one block of weights and one arena."""

    hardware: Hardware
    lineups: tuple[Bucket, ...]
    weight_bytes: int
    zero_bytes: int
    """The weights start with so many zeros."""


def race(course: Course, seconds: float) -> np.ndarray:
    """Seconds, as [lineup, lap, layer]. In each lap every lineup runs once, so that all meet the same moments."""
    deadline = time.monotonic() + seconds
    profiles, tensors, _workspace = lined_up(course)
    for lap in range(_MOST_LAPS + 1):  # and one to warm up
        began = time.monotonic()
        for profile in profiles:
            profile.run(tensors)
        if lap >= FEWEST_LAPS and 2 * time.monotonic() - began > deadline:
            break
    return np.stack([profile.seconds() for profile in profiles])


def lined_up(course: Course) -> tuple[list[Profile], list[np.ndarray], Workspace]:
    """Each lineup, the tensors to run it on, and the memory that must outlive it."""
    image = Image(course.hardware, course.lineups, _weights(course), allocate(0), runtime_support(course.hardware), ())
    tensors = [*made_up_inputs(Executor(image)).values()]
    tensors += [np.zeros(shape, dtype) for _, shape, dtype in course.lineups[0].outputs]
    workspace = Workspace(image.unchecked(), course.hardware.num_cores)
    return [workspace.profile(number) for number in range(len(course.lineups))], tensors, workspace


def _weights(course: Course) -> np.ndarray:
    block = allocate(course.weight_bytes)
    floats = block[course.zero_bytes :].view(np.float32)
    pattern = np.random.default_rng(0).uniform(-_WEIGHT, _WEIGHT, 1 << 16).astype(np.float32)
    for start in range(0, len(floats), len(pattern)):
        floats[start : start + len(pattern)] = pattern[: len(floats) - start]
    return block
