"""The further fit in which a column's effect is not shrunk."""
