"""The back end for GPUs. CUDA and OpenCL share all of it but a prelude."""
