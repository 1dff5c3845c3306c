"""Operators as functions from values to values. They raise ValueError for operands that do not fit."""
