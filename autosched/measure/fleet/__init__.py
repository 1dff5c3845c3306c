"""Measuring on many machines at once. The tracker is a Dask scheduler, and a key is a resource of its workers."""
