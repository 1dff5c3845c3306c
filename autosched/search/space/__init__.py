"""The search space: a task's sketches."""
