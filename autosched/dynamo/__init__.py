"""The back end of `torch.compile`. PyTorch imports it, by its entry point."""
