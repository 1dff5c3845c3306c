"""All that the search and the compiler need to know of a kind of processor."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

from autosched.backends.cpu import code, features, prior, rules, sampler
from autosched.backends.cpu.runtime_support import runtime_support
from autosched.backends.gpu import (
    code as gpu_code,
    features as gpu_features,
    rules as gpu_rules,
    sampler as gpu_sampler,
)
from autosched.lowering.constants import Layouts
from autosched.runtime.module import NO_CODE, Code
from autosched.schedule.analysis import StageAnalysis
from autosched.schedule.nest import Nest
from autosched.schedule.sketch import Sketch
from autosched.schedule.state import State, Step
from autosched.schedule.steps import LoopStep
from autosched.target import Hardware, Setting

Rule = Callable[[State, str, Hardware], Sequence[Sequence[Step]]]
"""The alternatives for one stage, the likeliest first."""


@dataclass(frozen=True, eq=False)
class Backend:
    name: str
    levels: str
    """A stage's loops, outermost first: three levels of spatial axes (S) and two of a reduction's (R), from S to R."""
    rewrite_rules: Sequence[Rule]
    """Axes are merged after these, and then a user's rules see the stages."""
    loop_rules: Sequence[Rule]
    """A user's constraints override some of these, and know them by their names."""
    vectorized: Callable[[StageAnalysis, Hardware, str], Sequence[Step]]
    """The steps that run an axis of a user's choice in vectors, or in a warp."""
    sample: Callable[[Sketch, int, Hardware, Generator], np.ndarray]
    sample_step: Callable[[Sketch, LoopStep, int, Hardware, Generator], np.ndarray]
    sample_register_tiles: Callable[[Sketch, StageAnalysis, int, Hardware, Generator], np.ndarray]
    features: Callable[[dict[str, Nest], Setting], np.ndarray]
    feature_names: tuple[str, ...]
    """The search reads two of them: "cycles", the analytic estimate, and "instructions", the size of the code."""
    feature_version: int
    cycles_per_second: float
    prior_file: Path
    lower: Callable[[State, Hardware, Layouts | None], Any]
    """A printable loop program, with its `packings` and `workspace_bytes`."""
    code: Callable[[Any, Hardware, Mapping[str, int]], Code]
    """Of such a program. The mapping has the alignment of those arguments whose addresses are no multiple of 16."""
    sources: Callable[[Any, Hardware], Mapping[str, Callable[[], str]]]
    runtime_support: Callable[[Hardware], Code] = lambda hardware: NO_CODE
    default_penalty: Callable[[np.ndarray, Hardware], np.ndarray | float] = lambda features, hardware: 1.0
    fits: Callable[[np.ndarray], np.ndarray] = lambda features: np.ones(len(features), bool)
    """Which rows of features are of programs that the processor has room for."""

    def feature(self, matrix: np.ndarray, name: str) -> np.ndarray:
        return matrix[..., self.feature_names.index(name)]


CPU = Backend(
    name="CPU",
    levels="SSRSR",
    rewrite_rules=rules.REWRITE_RULES,
    loop_rules=rules.LOOP_RULES,
    vectorized=rules.vectorized,
    sample=sampler.sample,
    sample_step=sampler.sample_step,
    sample_register_tiles=sampler.sample_register_tiles,
    features=features.of_nests,
    feature_names=features.NAMES,
    feature_version=features.SCHEMA_VERSION,
    cycles_per_second=3e9,
    prior_file=prior.FILE,
    lower=code.lower,
    code=code.code,
    sources=code.sources,
    runtime_support=runtime_support,
    default_penalty=prior.default_penalty,
)
GPU = Backend(
    name="GPU",
    levels="SSRSR",  # blocks, virtual threads, rounds, threads, a round's terms
    rewrite_rules=gpu_rules.REWRITE_RULES,
    loop_rules=gpu_rules.LOOP_RULES,
    vectorized=gpu_rules.bound,
    sample=gpu_sampler.sample,
    sample_step=gpu_sampler.sample_step,
    sample_register_tiles=gpu_sampler.sample_register_tiles,
    features=gpu_features.of_nests,
    feature_names=gpu_features.NAMES,
    feature_version=gpu_features.SCHEMA_VERSION,
    cycles_per_second=1.6e9,
    prior_file=gpu_features.PRIOR_FILE,
    lower=gpu_code.lower,
    code=gpu_code.code,
    sources=gpu_code.sources,
    fits=gpu_features.fits,
)
BACKENDS = CPU, GPU


def backend_of(hardware: Hardware) -> Backend:
    return GPU if hardware.gpu else CPU
