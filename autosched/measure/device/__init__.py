"""Measuring on a device without Python.

A child of the tuner holds the connection, and does what the local runner's child does. Only the memory and the clock
are the device's: `agent.c` stays there to keep files and to supervise, and `bench.c` is linked with each batch.
"""
