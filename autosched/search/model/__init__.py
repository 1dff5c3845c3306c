"""The learned cost model, and its training data."""
