"""The learned noise: how it varies, what left-out rows show of it, and its place in a model."""
