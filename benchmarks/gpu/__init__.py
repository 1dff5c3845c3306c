"""The checks and the timings that need a GPU."""
