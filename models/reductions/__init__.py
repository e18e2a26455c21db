"""Exact shortcuts, each decided from the built model."""
