"""The saved format, and the frozen builders of older ones."""
