"""From a loop program to C text."""
