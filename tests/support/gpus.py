"""Which of the GPU tests can run here."""

import importlib.util
import shutil
import sys

import pytest

from autosched.target import why_not_runnable
from autosched.target.gpus import gpu_hardware, gpus_here

_HAS_CUDA = all(map(importlib.util.find_spec, ("cuda", "nvidia")))
needs_nvrtc = pytest.mark.skipif(not _HAS_CUDA, reason="needs the extra 'cuda'")
needs_fibres = pytest.mark.skipif(
    not (_HAS_CUDA and shutil.which("g++") and sys.platform == "linux"), reason="needs the extra 'cuda', Linux and g++"
)
needs_oclgrind = pytest.mark.skipif(
    not (shutil.which("oclgrind") and importlib.util.find_spec("pyopencl")),
    reason="needs oclgrind and the extra 'opencl'",
)


def require(kind):
    """A device of that kind."""
    if kind == "opencl" and not gpus_here(kind):
        pytest.skip("needs the extra 'opencl' and a driver, such as PoCL")
    if kind == "cuda" and not gpus_here(kind):
        pytest.skip(why_not_runnable(gpu_hardware(kind, "sm_90", None)))
    return kind
