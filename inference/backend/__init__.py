"""The only code that knows PyTensor's and Numba's internals."""
