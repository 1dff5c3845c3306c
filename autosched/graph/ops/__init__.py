"""Operators as functions from edges to edges. They raise ValueError for operands that do not fit."""
