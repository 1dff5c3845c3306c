"""The `autosched` command."""
