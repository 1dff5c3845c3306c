"""One module a command. Its `run` gives a result as JSON data, and its `show` prints that as text."""
