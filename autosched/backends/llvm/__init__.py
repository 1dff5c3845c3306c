"""Writing LLVM IR, and turning it into objects."""
