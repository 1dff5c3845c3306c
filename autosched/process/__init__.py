"""Starting, talking to, supervising and ending child processes."""
