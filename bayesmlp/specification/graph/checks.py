"""Refuse a user's model that would give wrong answers, before any time is spent on sampling."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from pytensor.graph.traversal import ancestors
from pytensor.scalar import Cast
from pytensor.tensor.random.basic import NormalRV

from bayesmlp.features.rows import WEIGHTS
from bayesmlp.inference.parameters import Parameters
from bayesmlp.limits import check_weights
from bayesmlp.models.fitting.parts import NetworkPart, Parts
from bayesmlp.specification.blueprint import Blueprint
from bayesmlp.specification.contract import BoundModel, shapes_of
from bayesmlp.specification.graph.units import MOST_SDS, centres_y_on_f, prior_means
from bayesmlp.specification.model_file import ModelFile

_ROWS = 5


def check_model(blueprint: Blueprint) -> None:
    """Also refuse any model that is too large."""
    check_weights(blueprint.full.size)
    if blueprint.file.unedited:
        return
    _check_extras_are_read(blueprint)
    _check_feature_weights(blueprint)
    with blueprint.file.blamed():
        parameters = Parameters(blueprint.full.model, guesses=blueprint.full.build.declared.guesses)
        start = parameters.scattered(np.random.default_rng(0))
        draw = blueprint.full.predictor.stack(parameters.posterior(start[None, None]))
    _check_predicts(blueprint, draw)
    _check_reach(blueprint)
    if "event" in blueprint.rows.extras:
        _check_survival(blueprint, draw)


def check_as_written(blueprint: Blueprint, bound: BoundModel) -> None:
    """What can be told from a first run of the file, before anything is fitted."""
    file, model = blueprint.file, bound.model
    observed = model.rvs_to_values[model["y"]]
    while observed.owner and isinstance(getattr(observed.owner.op, "scalar_op", None), Cast):
        observed = observed.owner.inputs[0]
    if observed not in model.data_vars:
        raise file.error(
            "y must observe the targets as given, or its predictions would be on another scale. "
            "For the log of y, use pm.LogNormal"
        )
    if not file.unedited:
        _check_no_rows(blueprint, bound)


def _check_no_rows(blueprint: Blueprint, bound: BoundModel) -> None:
    """No variable's shape may follow the number of rows."""
    file, rows = blueprint.file, blueprint.rows
    more = rows[np.arange(len(rows) + 1) % len(rows)]
    build = replace(blueprint.new_build(more), parts=Parts(bound.build.parts), searches=False)
    for name, shape in shapes_of(file.build(more, blueprint.recipe.options, build)).items():
        if bound.shapes.get(name, shape) == shape:
            continue
        if bound.model[name] in bound.model.deterministics:
            raise file.error(
                f"the Deterministic {name} has a value for each row, which would be stored for "
                "every draw. Use the plain expression; sample_mean gives draws of f(x)"
            )
        raise file.error(f"the free variable {name} has a value for each row, so new rows get none")


def _check_extras_are_read(blueprint: Blueprint) -> None:
    model = blueprint.full.model
    read = set(ancestors([model["y"], *model.potentials]))
    for name in blueprint.rows.extras.keys() - {WEIGHTS}:
        if model[name] not in read:
            raise blueprint.file.error(f'y does not depend on pm.Data("{name}"), so it is ignored')


def _check_feature_weights(blueprint: Blueprint) -> None:
    """A released template lets its user declare them, and calls them the network's weights."""
    free = blueprint.full.model.free_RVs
    read = set(ancestors(blueprint.function.weights if blueprint.function else []))
    if not all(isinstance(rv.owner.op, NormalRV) for rv in free if rv in read):
        raise blueprint.file.error(
            "these weights multiply the fitted features of a Gaussian process, and not a layer's "
            "inputs, so they must be Normal. For other weights, edit the layers that "
            "`bayesmlp template regression --prior normal` prints"
        )


@contextmanager
def predicting(file: ModelFile) -> Iterator[None]:
    """Name the cause if a first prediction of other rows fails."""
    try:
        with np.errstate(all="ignore"):
            yield
    except NotImplementedError as error:
        raise file.error(
            "PyMC has no mean and no quantiles for y's distribution, and cannot draw from it, so "
            "nothing can be predicted. Give a CustomDist its `dist` or `random`"
        ) from error
    except (ValueError, AssertionError, IndexError) as error:
        raise file.error(
            "the model cannot predict another number of rows. y needs one row for each row of "
            "the inputs' pm.Data, and the shape of the targets; use that pm.Data everywhere, not "
            "the array X or its length"
        ) from error


def _check_predicts(blueprint: Blueprint, draw: np.ndarray) -> None:
    """It must predict new rows, each on its own."""
    file, bound, rows = blueprint.file, blueprint.full, blueprint.rows
    more = rows[np.arange(_ROWS + 1) % min(_ROWS, len(rows))]
    with predicting(file):
        together = bound.predictor.mean(draw, bound.data(more))
        alone = bound.predictor.mean(draw, bound.data(rows[:1]))
    if not np.isfinite(together).any():
        raise file.error(
            "y has no finite mean to predict. Its distribution may have none, as a Cauchy has "
            "none, or a parameter may be out of its range (a rate needs pm.math.exp)"
        )
    is_exact = bound.predictor.mean_graph is not None
    if is_exact and not np.allclose(together[:, :1], alone, equal_nan=True):
        raise file.error("a row's prediction depends on the other rows, as it must not")


def _check_reach(blueprint: Blueprint) -> None:
    """Layers whose prior suits a standardised y may not reach one that is in its own units."""
    bound, family = blueprint.full, blueprint.family
    if not family.takes_warp or family.is_standardized or not blueprint.file.standardize_y:
        return
    if blueprint.recipe.parts.find(NetworkPart) or not centres_y_on_f(bound, blueprint.rows):
        return
    rows = blueprint.rows[:200]
    means = prior_means(bound, rows)
    if means is None:  # a flat prior reaches anything
        return
    left = rows.y - np.median(means, axis=0)
    needed, allowed = np.sqrt(np.mean(left**2)), np.mean(means.std(axis=0))
    if needed > MOST_SDS * allowed:
        raise blueprint.file.error(
            f"this file gets y in its own units, and its mean must move by about {needed:.3g}. "
            f"The priors let it move by about {allowed:.2g}. Widen them, or scale the network, as "
            f"in f = {left.mean():.3g} + {left.std():.3g} * f"
        )


def _check_survival(blueprint: Blueprint, draw: np.ndarray) -> None:
    bound, rows = blueprint.full, blueprint.rows
    if bound.predictor.is_of_uncensored_times and rows.extras["event"].max() > 1:
        raise blueprint.file.error(
            "causes compete, and y's distribution does not tell them apart. "
            "`bayesmlp template survival --competing` prints a model that does"
        )
    times = blueprint.family.decode(np.quantile(rows.y, np.linspace(0, 1, 9)))
    alive = bound.predictions.alive(draw, bound.data(rows[:_ROWS]), times)  # type: ignore[attr-defined]
    if np.any(np.diff(alive, axis=1) > 1e-9) or np.any(alive > 1 + 1e-9):
        raise blueprint.file.error(
            "where event is 0, y's density must be the probability of outlasting the time, and "
            "here it is not. Use pm.Censored, with upper=pm.math.where(event > 0, np.inf, targets)"
        )
