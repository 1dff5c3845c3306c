"""Rewrites that go by structure, never by the name of a layer or the value of a weight."""
