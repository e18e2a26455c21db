"""Read tables as people keep them, and write tables that spreadsheets open safely."""

from bayesmlp.tables.reading import read_table
from bayesmlp.tables.writing import write_table

__all__ = ["read_table", "write_table"]
