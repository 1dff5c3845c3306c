"""The graph of a network, its passes, and its cutting into tasks."""
