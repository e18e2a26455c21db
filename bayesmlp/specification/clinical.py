"""The few inputs of a wide table that are not of its bulk, such as an age beside genes."""

import numpy as np

from bayesmlp.features.encoder import TableEncoder
from bayesmlp.features.rows import Rows
from bayesmlp.features.scaling import Scaler

FEW = 12  # more columns of one kind are part of the bulk, as mutations are


def clinical_inputs(rows: Rows, encoder: TableEncoder, scaler: Scaler) -> np.ndarray:
    """Categories, columns in another unit, and a few of two values, such as a 0 or 1."""
    apart = encoder.indicators_ | scaler.apart_
    low, high = rows.X.min(axis=0), rows.X.max(axis=0)
    at_an_end = (low == rows.X) | (high == rows.X)
    if rows.gaps is not None:
        at_an_end |= rows.gaps > 0
    binary = ~apart & (low < high) & at_an_end.all(axis=0)
    return apart | (binary & (binary.sum() <= FEW))
