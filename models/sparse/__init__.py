"""The default prior of a wide table."""
