"""From a schedule to machine code: state, loop program, LLVM IR, object."""
