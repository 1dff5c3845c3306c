"""From a state to its loop program for a GPU."""
