"""Collects records of generated tasks, and trains the cost model that ships with the package on them."""
