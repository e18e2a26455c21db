"""A regression table: each column's average slope, on the scale of the linear predictor."""

from collections.abc import Hashable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesmlp.answers.effects import Effects, draws_for
from bayesmlp.answers.explaining import average_means, described, labelled, with_inputs
from bayesmlp.features.rows import WEIGHTS, Rows
from bayesmlp.fit.posterior import LINEAR, tail_probabilities
from bayesmlp.fit.result import Fit

_MOST_INPUTS, _MOST_ROWS = 200, 2000
_STEP = 0.25  # in a column's sds, to either side of each row's own value

type Contrast = tuple[Hashable, Rows, Rows, float]
"""A label, the rows before and after a change, and the average size of that change."""


def coefficients(effects: Effects, prob: float) -> pd.DataFrame:
    """`mean`, `lower` and `upper` for each number, and for each level against the first."""
    fit, training = effects.fit, effects.fit.posterior.blueprint.rows
    tail_probabilities(prob)
    if training.X.shape[1] > _MOST_INPUTS or (effects.sample and fit.posterior.blueprint.has_slots):
        raise ValueError(
            f"{len(training):,} rows and {training.X.shape[1]:,} inputs are too wide a table for a "
            "coefficient of each. Ask for signals(), or for the effect of one column."
        )
    rows = training[np.sort(np.random.default_rng(0).permutation(len(training))[:_MOST_ROWS])]
    effects, found = effects._replace(together=fit.encoder.columns_), {}
    marks, subsets = np.ones((1, len(training)), bool), np.ones((1, len(rows)), bool)
    for column in fit.encoder.columns_:
        for label, before, after, size in _contrasts(fit, column, rows):
            posterior, variants = effects.answering(column, marks, [before, after], rows, subsets)
            means = average_means(
                posterior, variants, subsets, draws_for(posterior, rows), of=LINEAR
            )
            with np.errstate(invalid="ignore"):  # a constant has no coefficient
                found[label] = posterior.summary((means[:, 1, 0] - means[:, 0, 0]) / size, prob)
    what, outputs = fit.posterior.predictions.linear_scale
    index = pd.Index(list(found), name="column", tupleize_cols=False)
    table = labelled(np.array(list(found.values())), index, outputs, ["mean", "lower", "upper"])
    return described(table, f"change in {what}, per unit", basis=effects.basis)


def _contrasts(fit: Fit, column: Hashable, rows: Rows) -> Iterator[Contrast]:
    encoder, place = fit.encoder, fit.encoder.place(column)
    encoded = fit.scaler.inverse_transform(rows.X)
    if encoder.kinds_[place] == "category":
        levels, encodings = encoder.grid(column, encoded)
        group, settings = fit.setting(column, encodings)
        first, *later = (with_inputs(rows, group, setting) for setting in settings)
        for level, changed in zip(levels[1:], later, strict=True):
            yield f"{column}: {level}", first, changed, 1.0
        return
    position = encoder.groups_[place][0]
    x = encoded[:, position].copy()
    step = _STEP * x.std() if len(np.unique(x)) > 2 else np.inf
    ends, variants = np.clip([x - step, x + step], x.min(), x.max()), []
    for end in ends:
        encoded[:, position], X = end, rows.X.copy()
        X[:, position] = fit.scaler.transform(encoded)[:, position]
        variants.append(replace(rows, X=X, gaps=None))
    weights = rows.extras.get(WEIGHTS, np.ones(len(rows))) * rows.extras.get("trials", 1)
    yield column, variants[0], variants[1], np.average(ends[1] - ends[0], weights=weights)
