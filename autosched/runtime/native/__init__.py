"""Running generated code without Python: the linker, and the C that gives it threads and memory."""
