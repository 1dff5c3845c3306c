"""Tuning runs: tasks, their shared budget, and resuming."""
