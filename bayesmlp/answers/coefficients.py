"""A regression table: the least-squares line through each draw of the linear predictor.

This is the posterior projection of Woody, Carvalho and Murray (2021). Under a link, rows have a
GLM's working weights: the log odds of a row whose outcome is all but certain could be anything.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr
from scipy import linalg

from bayesmlp.answers.effects import Effects, draws_for
from bayesmlp.answers.explaining import described, labelled, row_shares, weighted_sums, with_inputs
from bayesmlp.answers.freeing.aliases import determining_columns
from bayesmlp.features.rows import Rows
from bayesmlp.fit.posterior import LINEAR, Posterior, tail_probabilities
from bayesmlp.fit.result import per_draw
from bayesmlp.labels import quote_some
from bayesmlp.models.parts.coefficients import Coefficients
from bayesmlp.specification.terms import terms

MOST_INPUTS = 200
_PROBE_SHARE = 1e-12


def coefficients(effects: Effects, prob: float) -> pd.DataFrame:
    """`mean`, `lower` and `upper` for each number, and for each level against the first."""
    tail_probabilities(prob)
    draws, fit, posterior = coefficient_draws(effects), effects.fit, effects.fit.posterior
    summary = posterior.summary(draws.to_numpy().reshape(-1, *draws.shape[2:]), prob)
    what, outputs = posterior.predictions.linear_scale
    index = pd.Index(draws["coefficient"].to_numpy().tolist(), name="column", tupleize_cols=False)
    table = labelled(summary, index, outputs, ["mean", "lower", "upper"])
    found = {name: determining_columns(fit, name) for name in fit.encoder.columns_}
    related = {name: others for name, others in found.items() if others}
    meaning = f"change in {what}, per unit"
    if related:
        meaning += f". Other columns nearly determine {quote_some(related)}"
    return described(table, meaning, basis=effects.basis, determined_by=related)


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
    listed, rows = terms(fit.encoder, columns), _with_probes(training, places)
    # Each row is measured from itself at the columns' means, so its exposure and group drop out.
    centres, part = training.X.mean(axis=0), fit.recipe.parts.find(Coefficients)
    variants = [with_inputs(rows, places, centres[places]), rows]
    if part:  # a coefficient with a prior of its own takes no share of the network's curves
        variants.insert(1, with_inputs(rows, np.flatnonzero(part.hidden), centres[part.hidden]))
    marks, subsets = np.ones((1, len(training)), bool), np.ones((1, len(rows)), bool)
    posterior, variants = effects._replace(together=columns, along="trend").answering(
        columns[0], marks, variants, rows, subsets
    )
    shares = np.r_[
        _shares(posterior, variants[-1][: len(training)]), np.full(len(places), _PROBE_SHARE)
    ]
    changes = np.array([term.change[places] for term in listed]).reshape(-1, len(places))
    varied = np.ptp(training.X[:, places], axis=0) > 0
    design = fit.scaler.inverse_transform(rows.X)[:, places[varied]]
    projection = changes[:, varied] @ _least_squares(design, shares)

    chains = posterior.variables.sizes["chain"]
    count = chains * max(1, draws_for(posterior, rows) // chains)
    sums = weighted_sums(posterior, variants, projection, count, of=LINEAR)
    values = sums[:, 1] - sums[:, 0]
    if part:
        own = changes[:, part.hidden[places]].any(axis=1)
        values[:, own] = (sums[:, 2] - sums[:, 1])[:, own]
    values[:, changes[:, ~varied].any(axis=1)] = np.nan  # a constant has no coefficient
    labels = np.fromiter((term.label for term in listed), object, len(listed))
    draws = per_draw(values, chains, labels, posterior.predictions.linear_scale[1])
    return draws.rename(row="coefficient").rename(None)


def _with_probes(training: Rows, places: np.ndarray) -> Rows:
    """The training rows, and then a probe for each input.

    A probe is the mean row with one input moved. It counts for next to nothing, so it decides only
    what the training rows cannot: how collinear columns divide their effect.
    """
    probes = np.tile(training.X.mean(axis=0), (len(places), 1))
    probes[np.arange(len(places)), places] += training.X[:, places].std(axis=0)
    rows = training[np.r_[np.arange(len(training)), np.zeros(len(places), int)]]
    return replace(rows, X=np.vstack([training.X, probes]), gaps=None)


def _shares(posterior: Posterior, rows: Rows) -> np.ndarray:
    """How much each training row counts in the line."""
    draws = posterior.draws[:: max(1, len(posterior.draws) // 200)]
    information = posterior.by_block(
        rows, lambda data, _: posterior.predictions.information(draws, data)
    )
    shares = row_shares(rows, LINEAR) * np.maximum(information, 1e-300)
    return shares / shares.sum()


def _least_squares(design: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The matrix (inputs, rows) that gives the slopes of a weighted line through any values."""
    centred = design - np.average(design, axis=0, weights=shares)
    sds, roots = np.sqrt(shares @ centred**2), np.sqrt(shares)
    return linalg.pinv(roots[:, None] * centred / sds, rtol=1e-10) * roots / sds[:, None]
