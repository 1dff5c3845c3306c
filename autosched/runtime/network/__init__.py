"""A compiled network: its image, its file, and running it."""
