"""All that the search and the compiler need to know of a kind of processor."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator

from autosched.backends.cpu import features, prior, rules, sampler
from autosched.backends.cpu.emitter.emit import emit
from autosched.backends.cpu.runtime_support import runtime_support
from autosched.backends.cpu.vector_axis import lanes_for
from autosched.lowering.program import LoopProgram
from autosched.runtime.module import Code
from autosched.schedule.analysis import StageAnalysis
from autosched.schedule.nest import Nest
from autosched.schedule.sketch import Sketch
from autosched.schedule.state import State, Step
from autosched.schedule.steps import LoopStep
from autosched.target import Hardware, Setting
from autosched.te import ir

Rule = Callable[[State, str, Hardware], Sequence[Sequence[Step]]]
"""The alternatives for one stage, the likeliest first."""


@dataclass(frozen=True, eq=False)
class Backend:
    levels: str
    """A stage's loops, outermost first: three levels of spatial axes (S) and two of a reduction's (R), from S to R."""
    rewrite_rules: Sequence[Rule]
    """Axes are merged after these, and then a user's rules see the stages."""
    loop_rules: Sequence[Rule]
    """A user's constraints override some of these, and know them by their names."""
    lanes: Callable[[StageAnalysis, Hardware, ir.Axis], int]
    sample: Callable[[Sketch, int, Hardware, Generator], np.ndarray]
    sample_step: Callable[[Sketch, LoopStep, int, Hardware, Generator], np.ndarray]
    sample_register_tiles: Callable[[Sketch, StageAnalysis, int, Hardware, Generator], np.ndarray]
    features: Callable[[dict[str, Nest], Setting], np.ndarray]
    feature_names: tuple[str, ...]
    """The search reads two of them: "cycles", the analytic estimate, and "instructions", the size of the code."""
    feature_version: int
    cycles_per_second: float
    prior_file: Path
    default_penalty: Callable[[np.ndarray, Hardware], np.ndarray | float]
    emit: Callable[[LoopProgram, Hardware], str]
    runtime_support: Callable[[Hardware], Code]

    def feature(self, matrix: np.ndarray, name: str) -> np.ndarray:
        return matrix[..., self.feature_names.index(name)]


CPU = Backend(
    levels="SSRSR",
    rewrite_rules=rules.REWRITE_RULES,
    loop_rules=rules.LOOP_RULES,
    lanes=lanes_for,
    sample=sampler.sample,
    sample_step=sampler.sample_step,
    sample_register_tiles=sampler.sample_register_tiles,
    features=features.of_nests,
    feature_names=features.NAMES,
    feature_version=features.SCHEMA_VERSION,
    cycles_per_second=3e9,
    prior_file=prior.FILE,
    default_penalty=prior.default_penalty,
    emit=emit,
    runtime_support=runtime_support,
)
_BY_ARCHITECTURE = {"x86_64": CPU, "aarch64": CPU}


def backend_of(hardware: Hardware) -> Backend:
    return _BY_ARCHITECTURE[hardware.arch]
