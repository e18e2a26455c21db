"""PyMC models: the files that a statistician edits."""
