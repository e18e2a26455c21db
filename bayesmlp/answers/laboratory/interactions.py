"""Two-factor interactions: how much one column's effect changes with another column."""

from collections.abc import Hashable
from itertools import combinations, product

import numpy as np
import pandas as pd

from bayesmlp.answers.effects import Effects, usual_values
from bayesmlp.answers.explaining import average_means, described, with_inputs
from bayesmlp.answers.freeing.aliases import pair_aliases
from bayesmlp.answers.laboratory.outcome import single_outcome
from bayesmlp.answers.laboratory.settings import representatives
from bayesmlp.fit.posterior import LINEAR, tail_probabilities
from bayesmlp.fit.result import Fit
from bayesmlp.labels import quote_some

MOST_COLUMNS = 12
_DRAWS, _MOST_ROWS = 2000, 64


def interactions(
    effects: Effects, columns: list[Hashable], prob: float, linear: bool = False
) -> pd.DataFrame:
    """Each pair's difference of differences, of the outcome or else of the `linear` predictor."""
    fit, training = effects.fit, effects.fit.posterior.blueprint.rows
    tail_probabilities(prob)
    scale = single_outcome(fit, "interactions")
    if not 2 <= len(columns) <= MOST_COLUMNS:
        raise ValueError(f"Name from 2 to {MOST_COLUMNS} columns, not {len(columns):,}.")
    if mixed := [name for name in columns if fit.region.mixture(name)]:
        raise ValueError(
            f"A share of a mixture cannot change alone, so leave out {quote_some(mixed)}. "
            "`effect` lets the other shares give way, and takes `by`."
        )
    values = {name: _low_and_high(fit, name) for name in columns}
    settings = {
        name: fit.setting(name, fit.encoder.setting(name, pd.Series(own)))
        for name, own in values.items()
    }
    # Of a category's many levels, only the two that are compared need terms.
    moved = np.concatenate([places[low != high] for places, (low, high) in settings.values()])
    effects = effects._replace(together=columns, paired=tuple(moved.tolist()))
    every = np.ones((1, len(training)))
    pairs, found = list(combinations(columns, 2)), []
    for first, second in pairs:
        places = np.r_[settings[first][0], settings[second][0]]
        rows, shares = representatives(training, places, every, _MOST_ROWS)
        corners = product(settings[first][1], settings[second][1])
        variants = [with_inputs(rows, places, np.concatenate(corner)) for corner in corners]
        posterior, variants = effects.answering(first, every > 0, variants, rows, shares > 0)
        of = LINEAR if linear else scale.quantity
        draws = average_means(posterior, variants, shares, _DRAWS, of=of)[..., 0]
        changes = draws @ [1, -1, -1, 1]
        changes[np.abs(changes) < 1e-9 * np.abs(draws).max()] = 0  # as in a linear model
        found.append([*posterior.summary(changes, prob), np.mean(np.sign(changes) + 1) / 2])
    index = pd.MultiIndex.from_tuples(pairs, names=["first", "second"])
    table = pd.DataFrame(found, index, ["mean", "lower", "upper", "prob_positive"])
    table["aliases"] = [", ".join(pair_aliases(fit, *pair)) for pair in pairs]
    what = fit.posterior.predictions.linear_scale[0] if linear else scale.meaning
    return described(
        table.sort_values("mean", key=np.abs, ascending=False, kind="stable"),
        f"change in the first column's effect on {what}, as the second goes from low to high",
        basis=effects.basis,
        values=values,
    )


def _low_and_high(fit: Fit, column: Hashable) -> list:
    """A number's quartiles or the outer of its three levels; or a category's two commonest."""
    seen = fit.values(column, fit.posterior.blueprint.rows)
    if seen.dtype.kind == "f" and seen.nunique() == 3:
        return [float(seen.min()), float(seen.max())]
    values = usual_values(seen)
    return sorted(sorted(values, key=lambda level: -np.sum(seen == level))[:2], key=values.index)
