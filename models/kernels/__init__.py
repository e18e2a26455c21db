"""The kernel of the Gaussian process: one term to a file, and their sum in kernel.py."""
