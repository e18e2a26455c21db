"""The saved format, and the migrations from older ones."""
