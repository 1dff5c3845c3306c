"""A network as a library with a C interface. `network.c` and the files beside it are the same for every network."""
