"""Fit again with weak terms for the columns whose effect is the question.

A prior that predicts well shrinks a weak effect, and its differences between subgroups far more.
Under confounding it also lets the column stand in for the others. So, after Hahn, Murray and
Carvalho (2020), f(x) gains

    τ t + h(t) + λ q + ρ r + δ (t − p) p + κ g + γ (t − p) g

where t is the column, h a smooth curve, and g marks the subgroups. p = q + r is the
propensity, which is what the other columns predict of t: q by least squares, and r of the rest,
with each row left out. The kernel's scales stay as they were. Groups get their own slopes along t.

A series wanders, and neither that nor a season is a trend. So as a date is changed, those parts of
the layer can lag behind, at the date that was observed. This is generalised least squares, with the
wandering as the noise. A date gets no curve h, which would take some of that noise for a trend.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from scipy import linalg

from bayesmlp.answers.freeing.propensity import ByLayer, ByLeastSquares, BySparseLine
from bayesmlp.answers.grouped.slopes import with_further_slopes
from bayesmlp.features.rows import FREED, Rows
from bayesmlp.fit.result import Fit
from bayesmlp.models.fitting.graphs import value_of
from bayesmlp.models.fitting.parts import Question
from bayesmlp.models.parts.coefficients import Coefficients
from bayesmlp.models.parts.freed import LAGS, FreedTerms
from bayesmlp.models.views.inputs import Inputs
from bayesmlp.specification.blueprint import Blueprint

# Prior sds, for a standardised column and target
_LINE, _CURVE, _SUBGROUPS, _OVERLAP = 2.0, 0.5, 1.0, 0.5
_CURVE_LENGTH, _KNOTS = 0.9, 15
_LEAST_OWN_SHARE = 0.2  # of a bend's variance
_MOST_CURVES = 24  # of more inputs at once, only the lines are freed

type Along = Literal["trend", "seasons", "everything"]
"""What changes with a date: its trend alone, its seasons too, or also the series' wandering."""


class Freed(NamedTuple):
    """The fit with the further terms. `design` gives those for any rows.

    Its arguments are the rows as they were observed, or None for the training rows; the same with
    the columns set; and a boolean (subgroups, rows). `dates` has the table's input behind each of
    the network's that is a freed date, and −1 for the others.
    """

    fit: Fit
    design: Callable[[Rows | None, Rows, np.ndarray], np.ndarray]
    dates: np.ndarray

    def variant(
        self, observed: Rows | None, changed: Rows, marks: np.ndarray, along: Along
    ) -> Rows:
        """The changed rows, as this fit takes them."""
        extras = {FREED: self.design(observed, changed, marks)}
        if np.any(self.dates >= 0):
            before = self.fit.posterior.blueprint.rows if observed is None else observed
            moved = (changed.X - before.X)[:, self.dates] * (self.dates >= 0)
            extras[LAGS] = np.hstack([moved * (along != "everything"), moved * (along == "trend")])
        return replace(changed, extras=changed.extras | extras)


def trend_inputs(blueprint: Blueprint) -> np.ndarray:
    """The inputs that are dates, along which the model can tell a trend from wandering."""
    given, count = blueprint.network_inputs, blueprint.rows.X.shape[1]
    dates = np.flatnonzero(blueprint.recipe.parts.network.dates)
    if given is None or not blueprint.recipe.parts.has_one_network:
        return np.zeros(count, bool)
    return np.isin(np.arange(count), given.places(count)[dates])


def in_network(blueprint: Blueprint) -> np.ndarray:
    """The inputs that can be freed. Any other has only the prior that the user gave it."""
    given, count = blueprint.network_inputs, blueprint.rows.X.shape[1]
    own = blueprint.recipe.parts.find(Coefficients)
    seen = given.seen(count) > 0 if given else np.zeros(count, bool)
    return seen & ~(own.hidden if own else np.zeros(count, bool))


def free(
    fit: Fit,
    columns: Sequence[Hashable],
    subgroups: np.ndarray,
    sample: Callable[[Blueprint], Fit],
    paired: Sequence[int],
) -> Freed:
    """`subgroups` marks the training rows of each, and `sample` fits a blueprint.

    If some inputs are `paired`, they alone are freed, with the products of their lines.
    """
    blueprint, encoder = fit.posterior.blueprint, fit.encoder
    rows, recipe = blueprint.rows, blueprint.recipe
    function = blueprint.function
    assert function is not None
    given, seen = function.given, in_network(blueprint)
    asked = seen & np.isin(encoder.owners_, [encoder.place(column) for column in columns])
    if paired:
        asked &= np.isin(np.arange(len(asked)), paired)
    others = seen & ~asked
    places = np.flatnonzero(asked & (np.ptp(rows.X, axis=0) > 0))
    dates, curves = asked & trend_inputs(blueprint), not function.linear
    terms = _Terms(
        rows.X[:, places],
        encoder.indicators_[places],
        curves=~dates[places] & (curves and len(places) <= _MOST_CURVES),
    )
    adjusted = others & blueprint.clinical if blueprint.sparse else others
    straight = ByLeastSquares(rows, adjusted, terms.lines(rows.X[:, places]))
    left = terms.lines(rows.X[:, places]) - straight(rows)
    sparse = blueprint.sparse
    rest = BySparseLine(rows, sparse, others, left) if sparse else ByLayer(fit, others, left)
    # With nothing to find, a left-out row is predicted as a little of its own opposite. That would
    # pass for the column itself, so r counts only as far as it does predict.
    skill = np.sum(rest.training * left, axis=0) / (np.sum(rest.training**2, axis=0) + 1e-12)
    owners = encoder.owners_[places]
    first, second = np.nonzero(bool(paired) & (owners[:, None] < owners))

    def raw(observed: Rows | None, changed: Rows, marks: np.ndarray) -> np.ndarray:
        X, q = changed.X[:, places], straight(changed)
        r = np.clip(skill, 0, 1) * (rest.training if observed is None else rest(observed))
        lines, p, g = terms.lines(X), q + r, marks.T - subgroups.mean(axis=1)
        parts = [_LINE * lines, _CURVE * terms.curves(X), _LINE * r, _OVERLAP * (lines - p) * p]
        parts += [_LINE * q] if straight.used else []
        parts += [_SUBGROUPS * lines[:, first] * lines[:, second]]
        if len(subgroups) > 1:
            parts += [_LINE * g, *(2 * _SUBGROUPS * (lines - p) * own[:, None] for own in g.T)]
        return recipe.parts.network.scale * np.column_stack(parts)

    training = raw(None, rows, subgroups)
    centre = training.mean(axis=0)
    question = Question(value_of(function.inputs), rows.y, given.marks(asked), training - centre)
    parts = recipe.parts.freed(question)
    parts[FreedTerms.name] = FreedTerms(question.terms)
    if slopes := with_further_slopes(fit, columns):
        parts[slopes.name] = slopes
    extras, lagging = {FREED: question.terms}, given.places(len(asked))
    if dates.any():
        extras[LAGS] = np.zeros((len(rows), 2 * len(lagging)))
    rows = replace(rows, extras=rows.extras | extras)
    freed = replace(blueprint, recipe=replace(recipe, parts=parts), rows=rows)
    lagging = np.where(given.marks(dates), lagging, -1)
    return Freed(sample(freed), lambda *arguments: raw(*arguments) - centre, lagging)


class _Terms:
    """The standardised lines of some inputs, and the basis of a smooth curve along each."""

    def __init__(self, X: np.ndarray, indicators: np.ndarray, curves: np.ndarray) -> None:
        self._inputs = Inputs.learn(X, np.arange(X.shape[1]), indicators)
        self._centres, self._sds = X.mean(axis=0), X.std(axis=0)
        # A rare level's effect is no larger than a common one's.
        self._sds = np.where(self._inputs.measured, self._sds, np.ptp(X, axis=0) / 2)
        smooth, self._bases = self._inputs.view(X).smooth, {}
        for place in np.flatnonzero(self._inputs.measured & curves).tolist():
            knots = np.linspace(smooth[:, place].min(), smooth[:, place].max(), _KNOTS)
            values, axes = linalg.eigh(_similarity(knots, knots))
            kept = values > 1e-3 * values.max()
            mix = axes[:, kept] / np.sqrt(values[kept])
            basis = _similarity(smooth[:, place], knots) @ mix
            self._bases[place] = knots, mix @ _own_bends(basis, self.lines(X), place)

    def lines(self, X: np.ndarray) -> np.ndarray:
        return (X - self._centres) / self._sds

    def curves(self, X: np.ndarray) -> np.ndarray:
        smooth, bases = self._inputs.view(X).smooth, self._bases.items()
        parts = [_similarity(smooth[:, place], knots) @ mix for place, (knots, mix) in bases]
        return np.column_stack([X[:, :0], *parts])


def _own_bends(basis: np.ndarray, lines: np.ndarray, place: int) -> np.ndarray:
    """The axes of a curve's weights, less those of any bend that the other lines nearly determine.

    A column that is a log of a sum of others has such a bend. The rows cannot tell it from those
    lines, so a weak prior on it would leave all their slopes in doubt.
    """

    def squares_beside(lines: np.ndarray) -> np.ndarray:
        design = np.column_stack([np.ones(len(basis)), lines])
        left = basis - design @ linalg.lstsq(design, basis)[0]
        return left.T @ left + 1e-3 * len(basis) * np.eye(basis.shape[1])

    bends = squares_beside(lines[:, place])
    shares, axes = linalg.eigh(squares_beside(lines), bends)
    determined = axes[:, shares < _LEAST_OWN_SHARE]
    return linalg.null_space((bends @ determined).T) if determined.size else np.eye(len(bends))


def _similarity(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.exp(-((np.subtract.outer(a, b) / _CURVE_LENGTH) ** 2) / 2)
