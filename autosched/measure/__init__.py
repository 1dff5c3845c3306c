"""Building candidates, checking their outputs and timing them, all in child processes."""
