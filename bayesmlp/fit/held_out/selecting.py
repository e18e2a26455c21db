"""`hidden_layer_sizes="auto"`: the default model or the deep network, by held-out training rows."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bayesmlp.evaluation.censoring import covered, expected_errors, split_limits
from bayesmlp.families import Regression
from bayesmlp.features.codings import Date
from bayesmlp.features.rows import WEIGHTS, Rows
from bayesmlp.fit.held_out.folds import Splits, folds_of
from bayesmlp.fit.posterior import Posterior
from bayesmlp.inference.runs.problem import Lengths
from bayesmlp.inference.runs.progress import Progress
from bayesmlp.models.infinite.sample import row_codes
from bayesmlp.models.templates.catalogue import PRIORS
from bayesmlp.specification.blueprint import Blueprint
from bayesmlp.specification.choosing import draw_up
from bayesmlp.specification.request import Request

type Sample = Callable[[Blueprint, Lengths], Posterior]

_FOLDS, _LEAST_ROWS = 4, 40
_USUAL_RUN, _SHORT_RUN, _LONG_RUN = Lengths(2, 100), Lengths(2, 55, tune=45), Lengths(4, 120)
# The trials have cost several fits, so a network that wins is worth a more thorough run too.
_THOROUGH_RUN, _THOROUGH_UP_TO_CELLS = Lengths(8, 330, tune=220), 30_000
# The network's lead, in standard errors: below the first it has lost, and from the last it has won.
# In between another fold is tried. After the last fold, the middle one decides.
_HOPELESS, _CLEAR, _DECISIVE = -0.5, 1.5, 2.5
_DECISIVE_ROWS = 30  # with fewer, a standard error is too rough to stop on
_MARGIN = 0.01  # of a row's log density, or of the RMSE: a smaller gain is not worth a network
_PROMISE = 0.1  # the log density that a longer run must promise to gain
_OF_ONE_MODEL = ("prior", "prior_scale", "fan_in", "activation")


class Winner(NamedTuple):
    """A model of all the training rows, and how often its 90% intervals held a held-out y."""

    blueprint: Blueprint
    lengths: Lengths
    coverage: float | None = None


def is_asked(request: Request) -> bool:
    sizes = request.options.get("hidden_layer_sizes")
    return isinstance(sizes, str) and sizes == "auto"


def select(request: Request, lengths: Lengths, sample: Sample, progress: Progress) -> Winner:
    """The default model, unless the network clearly predicts better. A remark gives both scores."""
    _check_open(request)
    options = {name: own for name, own in request.options.items() if name != "hidden_layer_sizes"}
    unfitted = deepcopy(request.encoder)
    usual = draw_up(request._replace(options=options))
    if obstacle := _obstacle(usual):
        return Winner(
            _remarked(usual, f"The deep network was not tried, since {obstacle}."), lengths
        )
    layers = {"hidden_layer_sizes": PRIORS["deep"].layers}
    with warnings.catch_warnings(action="ignore"):  # the same table has warned once
        deep = draw_up(request._replace(options=options | layers, encoder=unfitted))
    if deep.recipe.options["prior"] != "deep":
        return Winner(
            _remarked(usual, "The deep network was not tried on so large a table."), lengths
        )

    def scores(blueprint: Blueprint, fold: int, run: Lengths) -> pd.DataFrame:
        train, test = splits[fold]
        model = "default model" if blueprint is usual else "deep network"
        progress.phase(f"Trying the {model} on held-out rows, fold {fold + 1}")
        posterior = sample(blueprint.on_rows(train), _at_most(run, lengths))
        return _row_scores(posterior, blueprint.rows[test]).set_axis(test)

    splits, manner = _splits(usual)
    of_usual = [scores(usual, 0, _USUAL_RUN)]
    held_out = _joined(of_usual, [scores(deep, 0, _SHORT_RUN)])
    lead = _lead(held_out, usual.rows)
    wins = _is_decisive(held_out, lead)
    if not wins and _is_promising(held_out, lead):
        of_deep: list[pd.DataFrame] = []
        for fold in range(len(splits)):
            of_usual += [scores(usual, fold, _USUAL_RUN)] if fold else []
            of_deep.append(scores(deep, fold, _LONG_RUN))
            held_out = _joined(of_usual, of_deep)
            lead = _lead(held_out, usual.rows)
            if lead < _HOPELESS or _is_decisive(held_out, lead):
                break
        wins = lead >= _CLEAR
    means = held_out.apply(np.average, weights=_weights(usual.rows)[held_out.index])
    remark = _comparison(means, len(held_out), manner, lead, wins, pooled=usual.rows.y[0].size > 1)
    winner = _remarked(deep if wins else usual, remark)
    if wins and lengths == Lengths() and deep.rows.X.size <= _THOROUGH_UP_TO_CELLS:
        lengths = _THOROUGH_RUN
    return Winner(winner, lengths, means["deep" if wins else "usual"].get("covered"))


def _joined(of_usual: list[pd.DataFrame], of_deep: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat({"usual": pd.concat(of_usual), "deep": pd.concat(of_deep)}, axis=1)


def _is_decisive(held_out: pd.DataFrame, lead: float) -> bool:
    return lead >= _DECISIVE and len(held_out) >= _DECISIVE_ROWS


def _is_promising(held_out: pd.DataFrame, lead: float) -> bool:
    """Whether a long run might win. It gains a few times what a second short chain has gained.

    On a noisy table that is next to nothing, since short chains already agree.
    """
    means = held_out.mean()
    room = means["deep", "log density"] - means["deep", "one chain"]
    gain = means["deep", "log density"] - means["usual", "log density"]
    return bool(lead >= 1 or gain + 5 * room >= _PROMISE)


def _check_open(request: Request) -> None:
    given = [name for name in _OF_ONE_MODEL if name in request.options]
    given += ["model_file"] * bool(request.file) + ["sampler"] * (request.sampler != "auto")
    if given:
        raise ValueError(
            f"hidden_layer_sizes='auto' chooses between two models of its own, so it takes no "
            f"{given[0]}. Leave that out, or give layers such as (16, 16, 16)."
        )


def _obstacle(usual: Blueprint) -> str | None:
    if usual.recipe.options["prior"] != "infinite":
        return "the table is wide"
    if usual.recipe.encoder.featureless:
        return "the table has only groups"
    if len(usual.rows) < _LEAST_ROWS:
        return f"fewer than {_LEAST_ROWS} rows cannot show that it is better"
    return None


def _at_most(trial: Lengths, asked: Lengths) -> Lengths:
    if asked.draws is None or asked.draws >= (trial.draws or 0):
        return trial
    return replace(trial, draws=asked.draws, tune=asked.draws)


def _splits(blueprint: Blueprint) -> tuple[Splits, str]:
    """The folds, and a clause on how they were made."""
    from bayesmlp.evaluation.comparison import forward_folds  # a fit can spare Matplotlib

    rows, encoder = blueprint.rows, blueprint.recipe.encoder
    groups = _groups(rows)
    together = ", in whole groups" if groups is not None else ", of known groups"
    together *= "groups" in rows.extras
    if Date.kind in encoder.kinds_:
        times = pd.Series(rows.X[:, encoder.groups_[encoder.kinds_.index(Date.kind)][0]])
        times = times if groups is None else times.groupby(groups).transform("median")
        classes = rows.y if blueprint.family.labelled else None
        with suppress(ValueError):  # the rows, or the groups, share too few dates
            plan = forward_folds(times.to_numpy(), classes, _FOLDS // 2, "date")
            return plan.splits[::-1], f"{together}, that came after those that were fitted"
    return folds_of(blueprint, _FOLDS, groups), together


def _groups(rows: Rows) -> np.ndarray | None:
    """Each row's group, in the first grouping that has enough of them to hold some out."""
    groupings = rows.extras.get("groups", np.empty(0)).reshape(len(rows), -1).T
    return next((own for own in groupings if len(np.unique(own)) >= 2 * _FOLDS), None)


def _weights(rows: Rows) -> np.ndarray:
    return rows.extras.get(WEIGHTS, np.ones(len(rows)))


def _row_scores(posterior: Posterior, rows: Rows) -> pd.DataFrame:
    """Each row's log density; and for numbers its squared error, and whether it is covered."""
    family, rows = posterior.family, replace(rows, gaps=None)
    y = family.observed(rows)
    chains = [
        replace(posterior, variables=posterior.variables.isel(chain=[number]))
        for number in range(posterior.variables.sizes["chain"])
    ]
    densities = np.array([own.log_density(rows, family.as_measured(y)) for own in chains])
    scores = {
        "log density": special.logsumexp(densities, axis=0) - np.log(len(chains)),
        "one chain": densities.mean(axis=0),
    }
    if type(family) is Regression:
        observed, sides = family.read(y), split_limits(family.cells(y))[1]
        errors = observed - posterior.mean(rows)
        pairs = zip(*(own.reshape(len(rows), -1).T for own in (errors, sides)), strict=True)
        squares = np.column_stack([expected_errors(*own).squared for own in pairs])
        # Several targets count equally, whatever their units.
        units = np.ravel(family.scale) if squares.shape[1] > 1 else 1
        scores["squared error"] = (squares / units**2).mean(axis=1)
        inside = covered(observed, sides, posterior.interval(rows, 0.9), 0.9)
        scores["covered"] = inside.reshape(len(rows), -1).mean(axis=1)
    return pd.DataFrame(scores)


def _lead(held_out: pd.DataFrame, rows: Rows) -> float:
    """By how many standard errors the network is ahead, on average over the scores."""
    usual, deep = held_out["usual"], held_out["deep"]
    gains = pd.DataFrame({"density": deep["log density"] - usual["log density"] - _MARGIN})
    if "squared error" in usual:
        gains["error"] = (1 - _MARGIN) ** 2 * usual["squared error"] - deep["squared error"]
    weights, groups = _weights(rows)[gains.index], _groups(rows)
    units = row_codes(rows.X, rows.y) if groups is None else groups
    means = gains.mul(weights, axis=0).sum(skipna=False) / weights.sum()
    totals = (gains - means).mul(weights, axis=0).groupby(units[gains.index]).sum()
    errors = totals.std() * np.sqrt(len(totals)) / weights.sum()
    return float(np.nan_to_num((means / errors).mean(skipna=False), nan=-np.inf))


def _comparison(
    means: pd.Series, count: int, manner: str, lead: float, wins: bool, pooled: bool
) -> str:
    rmse = "a standardised RMSE" if pooled else "an RMSE"

    def scores(model: str) -> str:
        own = means[model]
        squares = own.get("squared error")
        error = "" if squares is None else f" and {rmse} of {np.sqrt(squares):.3g}"
        return f"a log density of {own['log density']:.3g}{error}"

    outcome = "The network clearly wins" if wins else "The network is not clearly better"
    if 0 < lead < np.inf:
        outcome += f" (its lead is {lead:.1f} standard errors)"
    share = means["deep" if wins else "usual"].get("covered")
    coverage = (
        "" if share is None else f" On the held-out ones, its 90% intervals covered {share:.0%}."
    )
    return (
        f"On {count:,} held-out training rows{manner}, the default model has {scores('usual')}, "
        f"and a trial run of the deep network {scores('deep')}. {outcome}, so this fit is of the "
        f"{'network' if wins else 'default model'}, on all the rows.{coverage}"
    )


def _remarked(blueprint: Blueprint, remark: str) -> Blueprint:
    blueprint.recipe.remarks.append(remark)
    return blueprint
