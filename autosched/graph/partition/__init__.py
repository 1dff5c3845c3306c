"""Cutting a graph into tasks."""
