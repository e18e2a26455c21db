"""A regression table, from each column's own share of the linear predictor.

That share is the predictor at a row, less the same with the column at its mean. A number's
coefficient is the slope of the least-squares line through it. A line through the whole predictor
would also take in the chance imbalance between the column and every other column's curve, which
its interval knows nothing of. A level's coefficient is its average contrast with the first level.

Under a link, rows have a GLM's working weights: the log odds of a row whose outcome is all but
certain could be anything.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy import linalg

from bayesmlp.answers.effects import Effects, draws_for
from bayesmlp.answers.explaining import described, labelled, row_shares, weighted_sums, with_inputs
from bayesmlp.answers.freeing.aliases import determining_columns
from bayesmlp.answers.grouped.slopes import MOST_SLOPES, further_slopes
from bayesmlp.answers.grouped.variances import pooled_draws
from bayesmlp.answers.laboratory.mixtures import giving_way
from bayesmlp.answers.scales import EventSpans
from bayesmlp.features.rows import Rows
from bayesmlp.fit.posterior import LINEAR, Posterior, tail_probabilities
from bayesmlp.fit.result import Fit, per_draw
from bayesmlp.labels import quote_some
from bayesmlp.specification.terms import terms

MOST_INPUTS = 200
_FEWEST_ROWS, _ROWS_FOR_ALL_INPUTS = 200, 20_000  # at which the predictor is evaluated
_POOLED = "pooled mean"


class CoefficientDraws(NamedTuple):
    """The `labels` of some rows of the table, and their `draws`, (draws, labels[, outputs]).

    For survival, `in_time` has the same with a last axis for the `EventSpans`.
    """

    labels: list[Hashable]
    draws: np.ndarray
    in_time: np.ndarray | None = None


def coefficients(effects: Effects, prob: float) -> pd.DataFrame:
    """`mean`, `lower` and `upper` for each number, and for each level against the first."""
    tail_probabilities(prob)
    fit, posterior = effects.fit, effects.fit.posterior
    slopes = _every_slope(effects)
    what, outputs = posterior.predictions.linear_scale
    index = pd.Index(slopes.labels, name="column", tupleize_cols=False)
    summary = posterior.summary(slopes.draws, prob)
    table = labelled(summary, index, outputs, ["mean", "lower", "upper"])
    if fit.encoder.featureless:
        return described(table, f"pooled value of {what}, over the population of groups")
    found = {name: determining_columns(fit, name) for name in fit.encoder.columns_}
    shares = [name for name in found if fit.region.mixture(name)]
    related = {name: others for name, others in found.items() if others and name not in shares}
    meaning, changing = f"change in {what}, per unit", []
    if spans := EventSpans.of(fit):
        meaning += ", on average over the events"
        changing = index[spans.clearly_change(slopes.in_time, posterior)].tolist()
    if shares:
        meaning += f". Among {quote_some(shares)}, the others give way to keep their sum"
    if changing:
        meaning += f". It changes with time for {quote_some(changing)}"
    if related:
        meaning += f". Other columns nearly determine {quote_some(related)}"
    return described(
        table, meaning, basis=effects.basis, determined_by=related, changes_with_time=changing
    )


def coefficient_draws(effects: Effects) -> xr.DataArray:
    """(chain, draw, coefficient[, output]) in the user's units."""
    posterior, slopes = effects.fit.posterior, _every_slope(effects)
    labels = np.fromiter(slopes.labels, object, len(slopes.labels))
    chains, outputs = posterior.variables.sizes["chain"], posterior.predictions.linear_scale[1]
    return per_draw(slopes.draws, chains, labels, outputs).rename(row="coefficient").rename(None)


def freed_together(effects: Effects, columns: Sequence[Hashable]) -> Effects:
    """These columns share one fit, unless their random slopes would be too many for that."""
    _check_width(effects, columns)
    shared = len(further_slopes(effects.fit, columns)) <= MOST_SLOPES
    return effects._replace(together=columns if shared else ())


def _check_width(effects: Effects, columns: Sequence[Hashable]) -> None:
    encoder, blueprint = effects.fit.encoder, effects.fit.posterior.blueprint
    inputs = sum(len(encoder.groups_[encoder.place(name)]) for name in columns)
    if inputs > MOST_INPUTS or (effects.sample and blueprint.sparse):
        rows, width = blueprint.rows.X.shape
        raise ValueError(
            f"{rows:,} rows and {width:,} inputs are too wide a table for a coefficient of each. "
            "Ask for signals(), or for the effect of one column."
        )


def _every_slope(effects: Effects) -> CoefficientDraws:
    fit = effects.fit
    if fit.encoder.featureless:
        return CoefficientDraws([_POOLED], pooled_draws(fit)[:, None])
    columns = fit.encoder.columns_
    effects = freed_together(effects, columns)
    found = [column_slopes(effects, column) for column in columns]
    chains = fit.posterior.variables.sizes["chain"]
    length = min(len(own.draws) for own in found) // chains

    def joined(parts: list[np.ndarray]) -> np.ndarray:
        """Separate fits may differ in their lengths."""
        by_chain = [np.stack(np.split(part, chains))[:, :length] for part in parts]
        return np.concatenate(np.concatenate(by_chain, axis=2))

    labels = [term.label for term in terms(fit.encoder, columns)]
    in_time = [own.in_time for own in found if own.in_time is not None]
    draws = joined([own.draws for own in found])
    return CoefficientDraws(labels, draws, joined(in_time) if in_time else None)


def column_slopes(effects: Effects, column: Hashable) -> CoefficientDraws:
    """One column's rows of the table."""
    fit, training = effects.fit, replace(effects.fit.posterior.blueprint.rows, gaps=None)
    effects = effects._replace(along="trend")
    listed = terms(fit.encoder, [column])
    places = fit.encoder.groups_[fit.encoder.place(column)]
    chosen, inclusion = _some_rows(training, places)
    rows = training[chosen]
    marks, subsets = np.ones((1, len(training)), bool), np.ones((1, len(rows)), bool)

    def answering(variants: list[Rows]) -> tuple[Posterior, list[Rows]]:
        observed = None if len(rows) == len(training) else rows
        return effects.answering(column, marks, variants, observed, subsets)

    posterior, (as_observed,) = answering([rows])
    shares = _working_weights(posterior, as_observed) / inclusion
    shares /= shares.sum()
    settings, steps = _levels(fit, column)
    if len(settings):
        variants = [with_inputs(rows, places, setting) for setting in settings]
        weights = shares
    else:
        variants = [with_inputs(rows, places[0], training.X[:, places[0]].mean()), rows]
        design = fit.scaler.inverse_transform(rows.X)[:, places]
        weights = _least_squares(design, shares)[0]

    variants = giving_way(fit, column, variants)[0]
    spans, chains = EventSpans.of(fit), posterior.variables.sizes["chain"]
    count = chains * max(1, draws_for(posterior, training) // chains)
    quantity = spans.log_hazards if spans else LINEAR
    sums = weighted_sums(posterior, answering(variants)[1], weights[None], count, of=quantity)
    changes = sums[:, 1:, 0] - sums[:, :1, 0]
    values = np.moveaxis(np.moveaxis(changes, 1, -1) / steps, -1, 1)
    for number, term in enumerate(listed):
        if not np.ptp(training.X[:, term.change != 0], axis=0).all():
            values[:, number] = np.nan  # a constant has no coefficient
    labels = [term.label for term in listed]
    return (
        CoefficientDraws(labels, spans.overall(values), values)
        if spans
        else CoefficientDraws(labels, values)
    )


def _levels(fit: Fit, column: Hashable) -> tuple[np.ndarray, float]:
    """The scaled inputs of each level, and the units between two. Most numbers have none."""
    encoder, training = fit.encoder, fit.posterior.blueprint.rows
    place = encoder.place(column)
    if encoder.kinds_[place] == "category":
        encodings = encoder.grid(column, np.empty((0, training.X.shape[1])))[1]
        return fit.setting(column, encodings)[1], 1.0
    values = fit.values(column, training).dropna().drop_duplicates().sort_values()
    if len(values) != 2:
        return np.empty(0), 1.0
    encodings = encoder.setting(column, values)
    return fit.setting(column, encodings)[1], float(np.ptp(encodings[:, 0]))


def _some_rows(training: Rows, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions of as many rows as the table's width affords, and the chance that each had.

    The rows that lie far out in these inputs decide a line, so they are the likeliest.
    """
    count = max(_FEWEST_ROWS, _ROWS_FOR_ALL_INPUTS // training.X.shape[1])
    if len(training) <= count:
        return np.arange(len(training)), np.ones(len(training))
    own = training.X[:, places]
    distances = np.sum((own - own.mean(axis=0)) ** 2, axis=1)
    sizes = row_shares(training, LINEAR) * (distances + distances.mean() + 1e-12)
    chances = np.minimum(count * sizes / sizes.sum(), 1)
    chosen = np.flatnonzero(np.random.default_rng(0).random(len(training)) < chances)
    return chosen, chances[chosen]


def _working_weights(posterior: Posterior, rows: Rows) -> np.ndarray:
    """How much each row counts in a coefficient."""
    draws = posterior.spaced_draws(200)
    information = posterior.by_block(
        rows, lambda data, _: posterior.predictions.information(draws, data)
    )
    return row_shares(rows, LINEAR) * np.maximum(information, 1e-300)


def _least_squares(design: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The matrix (inputs, rows) that gives the slopes of a weighted line through any values."""
    centred = design - shares @ design
    sds = np.sqrt(shares @ centred**2)
    sds = np.where(np.ptp(design, axis=0) > 0, sds, np.inf)
    roots = np.sqrt(shares)
    return linalg.pinv(roots[:, None] * centred / sds, rtol=1e-10) * roots / sds[:, None]
