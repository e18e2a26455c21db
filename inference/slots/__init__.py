"""The step method for a model with slots, each of which is empty or holds one column."""
