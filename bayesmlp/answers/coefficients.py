"""A regression table: the least-squares line through each draw of the linear predictor.

This is the posterior projection of Woody, Carvalho and Murray (2021).
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr
from scipy import linalg

from bayesmlp.answers.effects import Effects, draws_for
from bayesmlp.answers.explaining import described, labelled, row_shares, weighted_sums, with_inputs
from bayesmlp.features.rows import Rows
from bayesmlp.fit.posterior import LINEAR, tail_probabilities
from bayesmlp.fit.result import per_draw
from bayesmlp.specification.terms import terms

MOST_INPUTS = 200
_PROBE_SHARE = 1e-12


def coefficients(effects: Effects, prob: float) -> pd.DataFrame:
    """`mean`, `lower` and `upper` for each number, and for each level against the first."""
    tail_probabilities(prob)
    draws, posterior = coefficient_draws(effects), effects.fit.posterior
    summary = posterior.summary(draws.to_numpy().reshape(-1, *draws.shape[2:]), prob)
    what, outputs = posterior.predictions.linear_scale
    index = pd.Index(draws["coefficient"].to_numpy().tolist(), name="column", tupleize_cols=False)
    table = labelled(summary, index, outputs, ["mean", "lower", "upper"])
    return described(table, f"change in {what}, per unit", basis=effects.basis)


def coefficient_draws(effects: Effects, columns: Sequence[Hashable] | None = None) -> xr.DataArray:
    """(chain, draw, coefficient[, output]) in the user's units, by default for every column."""
    fit, training = effects.fit, effects.fit.posterior.blueprint.rows
    columns = fit.encoder.columns_ if columns is None else columns
    places = np.concatenate([fit.encoder.groups_[fit.encoder.place(name)] for name in columns])
    if len(places) > MOST_INPUTS or (effects.sample and fit.posterior.blueprint.sparse):
        raise ValueError(
            f"{len(training):,} rows and {training.X.shape[1]:,} inputs are too wide a table for a "
            "coefficient of each. Ask for signals(), or for the effect of one column."
        )
    listed, (rows, shares) = terms(fit.encoder, columns), _with_probes(training, places)
    changes = np.array([term.change[places] for term in listed]).reshape(-1, len(places))
    varied = np.ptp(training.X[:, places], axis=0) > 0
    design = fit.scaler.inverse_transform(rows.X)[:, places[varied]]
    projection = changes[:, varied] @ _least_squares(design, shares)

    # Each row is measured from itself at the columns' means, so its exposure and group drop out.
    variants = [with_inputs(rows, places, training.X[:, places].mean(axis=0)), rows]
    marks, subsets = np.ones((1, len(training)), bool), np.ones((1, len(rows)), bool)
    posterior, variants = effects._replace(together=columns).answering(
        columns[0], marks, variants, rows, subsets
    )
    chains = posterior.variables.sizes["chain"]
    count = chains * max(1, draws_for(posterior, rows) // chains)
    sums = weighted_sums(posterior, variants, projection, count, of=LINEAR)
    values = sums[:, 1] - sums[:, 0]
    values[:, changes[:, ~varied].any(axis=1)] = np.nan  # a constant has no coefficient
    labels = np.fromiter((term.label for term in listed), object, len(listed))
    draws = per_draw(values, chains, labels, posterior.predictions.linear_scale[1])
    return draws.rename(row="coefficient").rename(None)


def _with_probes(training: Rows, places: np.ndarray) -> tuple[Rows, np.ndarray]:
    """The training rows and then a probe for each input, with the share that each row counts.

    A probe is the mean row with one input moved. It counts for next to nothing, so it decides only
    what the training rows cannot: how collinear columns divide their effect.
    """
    probes = np.tile(training.X.mean(axis=0), (len(places), 1))
    probes[np.arange(len(places)), places] += training.X[:, places].std(axis=0)
    rows = training[np.r_[np.arange(len(training)), np.zeros(len(places), int)]]
    shares = np.r_[row_shares(training, LINEAR), np.full(len(places), _PROBE_SHARE)]
    return replace(rows, X=np.vstack([training.X, probes]), gaps=None), shares


def _least_squares(design: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The matrix (inputs, rows) that gives the slopes of a weighted line through any values."""
    centred = design - np.average(design, axis=0, weights=shares)
    sds, roots = np.sqrt(shares @ centred**2), np.sqrt(shares)
    return linalg.pinv(roots[:, None] * centred / sds, rtol=1e-10) * roots / sds[:, None]
