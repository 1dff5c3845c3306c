"""Running on a GPU: its arrays, programs and kernels."""
