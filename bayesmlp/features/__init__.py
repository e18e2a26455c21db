"""From DataFrames to arrays."""

from bayesmlp.features.codings import TableWarning
from bayesmlp.features.encoder import TableEncoder

__all__ = ["TableEncoder", "TableWarning"]
