"""From a raw table to the rows that a model sees."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bayesmlp.evaluation.arguments import check_order
from bayesmlp.families import Family
from bayesmlp.features import TableEncoder
from bayesmlp.features.rows import WEIGHTS, Rows, take
from bayesmlp.features.scaling import Scaler
from bayesmlp.features.taming import Tamer
from bayesmlp.features.weights import checked_weights, weighted_rows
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


class Table(NamedTuple):
    """A user's training rows, and how they are to be read."""

    X: Any
    y: Any
    weights: Any
    encoder: TableEncoder
    learn: Callable[[Any], Family]
    scaling: str


def prepare_table(given: Table, file: ModelFile, options: dict[str, Any], sampler: Any) -> Prepared:
    """Encode and scale. Only the adaptive prior, under "auto" scaling, gets further transforms."""
    X, y, weights, encoder, learn, scaling = given
    y = y.to_pandas() if hasattr(y, "to_pandas") else y  # Polars and Arrow
    check_order(X=X, y=y, sample_weight=weights)
    family, encoded = learn(y), encoder.fit_transform(X)
    Rows(encoded, family.encode(y)[0])  # refuses unequal lengths
    notes, asked = [*encoder.notes_, *family.doubts(y, encoder.columns_)], file.defaults | options
    extras, kept = encoder.extras(X), slice(None)  # type: dict[str, np.ndarray], Any
    if weights is not None:
        weights = checked_weights(weights, len(encoded))
        total, (kept, weights) = weights.sum(), weighted_rows(weights)
        caveat = (
            "The report takes each repeat of a row for an observation of its own."
            if weights is None
            else "Scaling, and the report's scores and plots, ignore the weights."
        )
        notes.append(f"With their weights, the rows count as {total:,.6g}. {caveat}")
        encoded, y = encoded[kept], take(y, kept)
        family, extras = learn(y), {name: values[kept] for name, values in extras.items()}
        extras |= {} if weights is None else {WEIGHTS: weights}
    if file.prior and "prior" not in options and "prior_scale" not in options and _left_open(asked):
        if file.shipped and (callable(sampler) or sampler == "metropolis"):
            # A random walk cannot cross the adaptive prior, and a callable may name the variables.
            notes.append("Prior: normal, the paper's, with this sampler. Or set prior='adaptive'.")
        elif file.prior != "adaptive" or suits_adaptive(*encoded.shape):
            options = options | {"prior": file.prior}
            notes.append(f"Prior: {file.prior}. For the paper's model, set prior='normal'.")
        else:
            notes.append("Prior: normal, the paper's, since the table is wide or very large.")
    if (asked | options).get("prior") != "adaptive" or scaling != "auto":
        scaler = (
            Scaler(scaling)
            .set_output(transform="default")
            .fit(encoded, indicators=encoder.indicators_)
        )
        table = scaler.transform(encoded)
    else:
        if marked := encoder.mark_gaps():
            encoded, notes = encoder.transform(X)[kept], notes + marked
        # Without hidden layers, the user is promised a model that is linear in their columns.
        curved = np.size(asked.get("hidden_layer_sizes", 1)) > 0
        scalers = [Tamer() if curved else Scaler("standard").set_output(transform="default")]
        scalers[0].fit(encoded, indicators=encoder.indicators_)
        scalers[0].note_ = scalers[0].note_.replace("as asked", "since the model is linear")
        if getattr(scalers[0], "warps_", None):
            scalers.append(Tamer(warps=False).fit(encoded, indicators=encoder.indicators_))
        tables, best = [scaler.transform(encoded) for scaler in scalers], 0
        if curved and file.standardize_y:
            family, best, warped = family.adapt(y, tables)
            notes += warped
        scaler, table = scalers[best], tables[best]
    names = [n for n, group in zip(encoder.columns_, encoder.groups_, strict=True) for _ in group]
    rows = Rows(table, family.encode(y)[0], extras | family.extras(y))
    return Prepared(encoder, scaler, family, rows, options, notes + scaler.notes(names))


def _left_open(asked: dict[str, Any]) -> bool:
    """Whoever sets τ₀ or drops fan-in, as an argument or in the file, means the paper's prior."""
    usual: dict[str, list] = {"prior": ["normal"], "prior_scale": ["auto", 1.0], "fan_in": [True]}
    return all(asked.get(name, values[0]) in values for name, values in usual.items())
