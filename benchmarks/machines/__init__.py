"""Fleets and exported libraries."""
