"""Dates: how people write them, and which clock they follow."""
