"""One task's evolutionary search."""
