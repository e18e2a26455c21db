"""Folds of the training rows, and the choice of a model by them."""
