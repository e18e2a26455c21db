"""A fit's model file, joined from the source of its two halves."""
