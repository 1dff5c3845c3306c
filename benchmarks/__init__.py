"""Measurements against other engines. Run from a checkout: `python -m benchmarks.networks --help`."""
