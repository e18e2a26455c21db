"""From a PyTensor graph to machine code.

PyTensor's own Numba backend takes half a minute to compile a network. Here every shape is known,
so the graph becomes plain vector loops, which LLVM compiles in a fraction of a second.
What they cannot do exactly is left to PyTensor. docs/compiler.md follows a graph through the files.
"""
