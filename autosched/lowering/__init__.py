"""From a schedule to its loop program."""
