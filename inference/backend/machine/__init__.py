"""Writing machine code: instructions, arrays and loops in LLVM's text form."""
