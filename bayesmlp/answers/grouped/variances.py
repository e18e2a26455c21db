"""How much of the variance lies between groups, in their slopes, and in the noise.

A group's level is taken at the mean of each column that has a random slope. The variances then add
up to that of a row about the population's prediction (Johnson, 2014), wherever a column's zero is.
"""

from collections.abc import Hashable
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesmlp.answers.explaining import described, labelled, row_shares, with_inputs
from bayesmlp.features.rows import Rows
from bayesmlp.fit.posterior import LINEAR, Posterior, tail_probabilities
from bayesmlp.fit.result import Fit
from bayesmlp.labels import quote
from bayesmlp.models.parts.groups import RandomSlopes, group_variables

_DRAWS, _ROWS = 2000, 200
_LOGISTIC_SD, _EXTREME_VALUE_SD = np.pi / np.sqrt(3), np.pi / np.sqrt(6)


class _Source(NamedTuple):
    """Draws (draws, outputs) of its `sd`, and of the `variance` that it gives to a row."""

    label: Hashable
    sd: np.ndarray
    variance: np.ndarray


def variance_components(fit: Fit, prob: float) -> pd.DataFrame:
    """By source: `sd`, `lower`, `upper` and the `share` of the variance."""
    tail_probabilities(prob)
    posterior, family = fit.posterior, fit.posterior.family
    groupings = fit.encoder.roles_.names.get("random_effects", [])
    if not groupings:
        raise ValueError(
            "This fit has no groups, so all its variance is noise. Name the column of the groups "
            "in `random_effects` (--random-effects)."
        )
    _check_distinct(groupings, posterior.blueprint.rows)
    draws = np.concatenate(list(posterior.whole_draws(_DRAWS)))
    sources = []
    for grouping, name in enumerate(groupings):
        sources += _of_grouping(fit, draws, grouping, name)
    noise = np.broadcast_to(_noise_sd(posterior, draws), sources[0].sd.shape)
    sources.append(_Source("noise", noise, noise**2))

    sds = np.stack([source.sd for source in sources], axis=1)
    variances = np.stack([source.variance for source in sources], axis=1)
    shares = np.mean(variances / variances.sum(axis=1, keepdims=True), axis=0)
    summary = posterior.summary(sds, prob)
    summary[..., 0] = np.median(sds, axis=0)  # few groups leave an sd a long upper tail
    what, outputs = posterior.predictions.linear_scale
    index = pd.Index([source.label for source in sources], name="source", tupleize_cols=False)
    values = np.concatenate([summary, shares[..., None]], axis=-1)
    table = labelled(values, index, outputs, ["sd", "lower", "upper", "share"])
    scale = "in the target's units" if family.takes_warp else f"of {what}"
    meaning = f"standard deviations {scale}"
    if len(sources) > len(groupings) + 1:
        meaning += ". A slope's is per unit of its column, and a group's is at that column's mean"
    return described(table, meaning)


def _check_distinct(groupings: list[Hashable], rows: Rows) -> None:
    """Only the prior would divide the variance between two names for the same groups."""
    codes = rows.extras["groups"].reshape(len(rows), -1).T
    partitions = dict(zip(groupings, (pd.factorize(own)[0] for own in codes), strict=True))
    for first, second in combinations(groupings, 2):
        if np.array_equal(partitions[first], partitions[second]):
            raise ValueError(
                f"{quote(first)} and {quote(second)} mark the same groups of rows, so the variance "
                "cannot be divided between them. Drop one of these columns, and fit again."
            )


def _of_grouping(fit: Fit, draws: np.ndarray, grouping: int, name: Hashable) -> list[_Source]:
    """Its level, and then its slopes."""
    posterior, training = fit.posterior, fit.posterior.blueprint.rows
    variables = group_variables(posterior.blueprint.full.model, grouping)
    if not variables:
        raise ValueError(
            "The model file does not get its random effects from with_groups, so their variances "
            "are not known by name. Read them from idata_."
        )
    rows = _typical_rows(posterior)
    slopes = fit.recipe.parts.find(RandomSlopes)
    inputs = slopes.inputs[slopes.groupings == grouping] if slopes else []
    means = np.average(training.X, axis=0, weights=row_shares(training, LINEAR))
    centred = with_inputs(rows, np.array(inputs, int), means[inputs])
    shifts = {variable: _shifts(posterior, draws, centred, variable) for variable in variables}
    level = _level_variance(posterior, draws, shifts)
    sources = [_Source(name, np.sqrt(level), level)]
    for variable, place in zip(variables[1:], inputs, strict=True):
        spread = training.X[:, place].std()
        ends = means[place] + spread * np.array([0, 1])
        low, high = (with_inputs(centred, place, end) for end in ends)
        rises = _shifts(posterior, draws, high, variable) - _shifts(posterior, draws, low, variable)
        variance = np.sum(rises**2, axis=0)
        units = _length_in_own_units(fit, place, ends)
        label = f"{fit.encoder.input_labels[place]} by {name}"
        sources.append(_Source(label, np.sqrt(variance) / units, variance))
    return sources


def _level_variance(
    posterior: Posterior, draws: np.ndarray, shifts: dict[str, np.ndarray]
) -> np.ndarray:
    """The variance of the groups' levels, given the `_shifts` of each of their random effects.

    Beside a slope, the model's own would rest on the origin that was fixed beforehand, and be too
    sure. So it is then drawn given the groups' levels, as under an unknown correlation.
    """
    if len(shifts) == 1:
        return np.sum(np.concatenate(list(shifts.values())) ** 2, axis=0)
    parts = []
    for variable, own in shifts.items():
        effects = draws[:, posterior.places([variable], slice(-1))]
        parts.append(np.einsum("sge,eso->sgo", effects.reshape(len(draws), -1, len(own)), own))
    levels = np.sum(parts, axis=0)
    chi_squared = np.random.default_rng(0).chisquare(levels.shape[1], (len(draws), 1))
    return np.sum(levels**2, axis=1) / chi_squared


def _length_in_own_units(fit: Fit, place: int, ends: np.ndarray) -> float:
    scaled = np.tile(fit.posterior.blueprint.rows.X[0], (2, 1))
    scaled[:, place] = ends
    return float(np.ptp(fit.scaler.inverse_transform(scaled)[:, place]))


def _typical_rows(posterior: Posterior) -> Rows:
    """Some training rows, as members of a new group."""
    training = posterior.blueprint.rows
    rows = training[np.random.default_rng(0).permutation(len(training))[:_ROWS]]
    new = np.broadcast_to(training.extras["groups"].max(axis=0) + 1, rows.extras["groups"].shape)
    return replace(rows, extras=rows.extras | {"groups": new}, gaps=None)


def _spare_places(posterior: Posterior) -> np.ndarray:
    """Where a draw holds the standardised effects of a new group."""
    model, groups = posterior.blueprint.full.model, posterior.blueprint.rows.extras["groups"]
    count = groups.reshape(len(groups), -1).shape[1]
    names = [name for grouping in range(count) for name in group_variables(model, grouping)]
    return posterior.places(names, -1)


def _shifts(posterior: Posterior, draws: np.ndarray, rows: Rows, variable: str) -> np.ndarray:
    """How far one sd of a random effect moves the link: (effects, draws, outputs).

    The model is asked, since a file may put any factor on its groups. Each output has an effect of
    its own, and a contrast of classes is moved by two of them.
    """
    typical = draws.copy()
    typical[:, _spare_places(posterior)] = 0
    before, shifts = _link(posterior, typical, rows), []
    for place in posterior.places([variable], -1):
        moved = typical.copy()
        moved[:, place] = 1
        shifts.append(_link(posterior, moved, rows) - before)
    return np.array(shifts)


def _link(posterior: Posterior, draws: np.ndarray, rows: Rows) -> np.ndarray:
    """The rows' linear predictor. That of numbers is the model's f, in the target's units."""
    if posterior.family.takes_warp:
        full = posterior.blueprint.full
        values = full.predictor.mean(draws, full.data(rows)) * _unit(posterior)
    else:
        values = posterior.whole_means(draws, rows, LINEAR)
    # The median row's, since the log odds of an outcome that is all but certain are rounded
    return np.median(values, axis=1).reshape(len(draws), -1)


def _unit(posterior: Posterior) -> np.ndarray:
    """One unit of the model's y in the target's. Under a transform, it is the RMS over the rows."""
    observed = posterior.family.decode(posterior.blueprint.rows.y)
    return np.sqrt(np.mean(posterior.predictions.stretch(observed) ** 2, axis=0))


def _noise_sd(posterior: Posterior, draws: np.ndarray) -> np.ndarray:
    """On the same scale. Under a link it is that of Nakagawa, Johnson and Schielzeth (2017)."""
    family, full = posterior.family, posterior.blueprint.full
    training = posterior.blueprint.rows
    if "event" in training.extras:
        return np.array(_EXTREME_VALUE_SD)
    if family.levels or "trials" in training.extras:
        return np.array(_LOGISTIC_SD)
    rows = replace(training[np.random.default_rng(0).permutation(len(training))[:_ROWS]], gaps=None)
    data = full.data(rows)
    weights, values = full.predictor.nodes(draws, data, light_tails=False)
    means = full.predictor.mean(draws, data)
    variances = np.einsum("m,smr...->sr...", weights, (values - means[:, None]) ** 2)
    if family.takes_warp:
        return np.sqrt(variances.mean(axis=1)).reshape(len(draws), -1) * _unit(posterior)
    relative = variances.mean(axis=1) / means.mean(axis=1) ** 2
    return np.sqrt(np.log1p(relative))[:, None]


def pooled_draws(fit: Fit) -> np.ndarray:
    """The linear predictor's mean over the population of groups: (draws[, outputs])."""
    posterior = fit.posterior
    if "event" in posterior.blueprint.rows.extras:
        raise ValueError(
            "The table has groups and no feature, so it has no coefficient. For the pooled "
            "survival curve, give predict_survival a row of a new group."
        )
    row = _typical_rows(posterior)[:1]
    if "exposure" in row.extras:
        row = replace(row, extras=row.extras | {"exposure": np.ones(1)})
    draws, spare = np.concatenate(list(posterior.whole_draws())), _spare_places(posterior)
    half = np.random.default_rng(0).normal(size=(16, len(spare)))
    half /= np.sqrt(np.mean(half**2, axis=0))
    values = []
    for effects in np.vstack([half, -half]):
        draws[:, spare] = effects
        values.append(posterior.whole_means(draws, row, LINEAR)[:, 0])
    return np.mean(values, axis=0)
