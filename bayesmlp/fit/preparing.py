"""From a raw table to the rows that a model sees."""

from typing import Any, NamedTuple

import numpy as np

from bayesmlp.families import Family
from bayesmlp.features import TableEncoder
from bayesmlp.features.rows import Rows
from bayesmlp.features.scaling import Scaler
from bayesmlp.features.taming import Tamer
from bayesmlp.models.defaults.settings import suits_adaptive
from bayesmlp.specification.model_file import ModelFile


class Prepared(NamedTuple):
    """What was learned of a training table, and the `options` with the prior settled."""

    encoder: TableEncoder
    scaler: Scaler
    family: Family
    rows: Rows
    options: dict[str, Any]
    notes: list[str]


def prepare_table(
    X: Any, y: Any, file: ModelFile, family: Family, options: dict[str, Any], scaling: str
) -> Prepared:
    """Encode and scale. Only the adaptive prior, under "auto" scaling, gets further transforms."""
    encoder = TableEncoder()
    encoded = encoder.fit_transform(X)
    Rows(encoded, family.encode(y)[0])  # refuses unequal lengths
    notes, asked = list(encoder.notes_), file.defaults | options
    if file.prior and "prior" not in options and _left_open(asked):
        if file.prior != "adaptive" or suits_adaptive(*encoded.shape):
            options = options | {"prior": file.prior}
            notes.append(f"Prior: {file.prior}. For the paper's model, set prior='normal'.")
        else:
            notes.append("Prior: normal, the paper's, since the table is wide or very large.")
    if (asked | options).get("prior") != "adaptive" or scaling != "auto":
        scaler = Scaler(scaling).fit(encoded, indicators=encoder.indicators_)
        table = scaler.transform(encoded)
    else:
        if marked := encoder.mark_gaps():
            encoded, notes = encoder.transform(X), notes + marked
        # Without hidden layers, the user is promised a model that is linear in their columns.
        curved = np.size(asked.get("hidden_layer_sizes")) > 0
        scalers = [Tamer() if curved else Scaler("standard")]
        scalers[0].fit(encoded, indicators=encoder.indicators_)
        if getattr(scalers[0], "warps_", None):
            scalers.append(Tamer(warps=False).fit(encoded, indicators=encoder.indicators_))
        tables, best = [scaler.transform(encoded) for scaler in scalers], 0
        if curved and file.standardize_y:
            family, best, warped = family.adapt(y, tables)
            notes += warped
        scaler, table = scalers[best], tables[best]
    names = [n for n, group in zip(encoder.columns_, encoder.groups_, strict=True) for _ in group]
    rows = Rows(table, family.encode(y)[0], family.extras(y))
    return Prepared(encoder, scaler, family, rows, options, notes + scaler.notes(names))


def _left_open(asked: dict[str, Any]) -> bool:
    """Whoever sets τ₀ or drops fan-in, as an argument or in the file, means the paper's prior."""
    usual = {"prior": "normal", "prior_scale": "auto", "fan_in": True}
    return all(np.array_equal(asked.get(name, value), value) for name, value in usual.items())
