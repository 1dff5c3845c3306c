"""From a loop program to vector code in LLVM IR."""
