"""A model file, its options and its contract."""
