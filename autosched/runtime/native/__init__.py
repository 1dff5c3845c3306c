"""Running generated code without Python: the linker, and the C that lends it threads and memory."""
