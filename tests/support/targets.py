"""Targets that are the same on every host."""

from dataclasses import replace

from autosched.target import Target


def pinned(text):
    """A target that names its processor still takes the host's cores and caches. This one has fixed ones."""
    target = Target(text)
    caches = {"l1_bytes": 32 << 10, "l2_bytes": 1 << 20, "l3_bytes": 32 << 20, "cache_line_bytes": 64}
    target.hardware = replace(target.hardware, num_cores=target.num_cores or 2, **caches)
    return target
