"""Record files: what was measured, kept as JSON Lines."""
