"""Average contrasts: how much the prediction changes when one column does."""

import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from bayesmlp.answers.explaining import average_means, described, labelled, with_inputs
from bayesmlp.answers.freeing.aliases import determining_columns, subgroup_aliases
from bayesmlp.answers.freeing.terms import Along, Freed, free, in_network, trend_inputs
from bayesmlp.answers.grouped.matching import check_not_matched
from bayesmlp.answers.laboratory.mixtures import giving_way
from bayesmlp.answers.scales import EventSpans, scale_named
from bayesmlp.answers.subgroups import MOST_LEVELS, as_list, row_weights, subgroups
from bayesmlp.evaluation.arguments import Table, Target
from bayesmlp.features import TableWarning
from bayesmlp.features.rows import Rows
from bayesmlp.fit.posterior import Posterior, Quantity, tail_probabilities
from bayesmlp.fit.result import Fit
from bayesmlp.labels import quote, quote_some
from bayesmlp.specification.blueprint import Blueprint

_DRAWS, MOST_SUBGROUPS, _KEPT_FITS = 2000, 60, 4
_MANY_ROWS, _NEARLY_ALL = 0.25, 0.9  # as shares of those that an effect averages over
_FREED = (
    "The model was fitted again with a weak prior on each effect, so that it is not shrunk, and "
    "with adjustment for what the other columns predict of that column."
)
_AS_FITTED = "This is the posterior of the model that you chose, whose prior may shrink an effect."


class _Averages(NamedTuple):
    """`means` is (draws, values, subgroups, ...), and `manner` says how they were taken.

    A subgroup is `unsupported` if its rows were never seen near one of the values.
    """

    posterior: Posterior
    means: np.ndarray
    values: pd.Series
    levels: list[tuple]
    unsupported: np.ndarray
    manner: str


class Effects(NamedTuple):
    """`sample` fits a blueprint as the fit was sampled. Without it, no column is freed.

    The columns that are listed in `together` are freed in one run. If some of their inputs are
    `paired`, so are the interactions of those. `along` concerns dates. An effect over all rows
    comes from the same run as that by the subgroups of `freed_by`.
    """

    fit: Fit
    sample: Callable[[Blueprint], Fit] | None
    together: Sequence[Hashable] = ()
    paired: tuple[int, ...] = ()
    along: Along = "everything"
    freed_by: Sequence[Hashable] = ()

    def __call__(
        self,
        column: Hashable,
        values: Sequence | None = None,
        by: Hashable | list[Hashable] | None = None,
        X: Table | None = None,
        prob: float = 0.9,
        compare: bool = False,
        scale: str = "difference",
        time: float | None = None,
        sample_weight: Target | None = None,
    ) -> pd.DataFrame:
        """The change from `values[0]` to each later value, averaged over rows, in each draw."""
        fit, splits = self.fit, as_list(by)
        tail_probabilities(prob)
        chosen = scale_named(scale, fit.posterior.family, time)
        spans = EventSpans.of(fit) if scale == "hazard_ratio" and time is None else None
        quantity = spans.log_hazards if spans else chosen.quantity
        found = self._averages(column, values, splits, X, sample_weight, quantity, compare)
        posterior, means = found.posterior, found.means
        linked = chosen.link(means)
        changes = linked[:, 1:] - linked[:, :1]
        if compare:
            changes = changes[:, :, 1:] - changes[:, :, :1]
        changing = spans is not None and spans.clearly_change(changes, posterior).any()
        changes = spans.overall(changes) if spans else changes
        summary = posterior.summary(changes, prob)
        positive = posterior.supported((changes > 0).mean(axis=0))[..., None]
        summary = np.concatenate([np.exp(summary) if chosen.ratio else summary, positive], axis=-1)
        unsupported = found.unsupported
        summary[:, unsupported[1:] | unsupported[0] if compare else unsupported] = np.nan
        if unsupported.any():
            names = [", ".join(map(shown, found.levels[i])) for i in np.flatnonzero(unsupported)]
            warnings.warn(
                f"{quote_some(names)} was never seen near one of these values of {quote(column)}, "
                "so its effect is NaN. Give `values` within its own range.",
                TableWarning,
                stacklevel=3,
            )
        first, *later = map(shown, found.values)
        contrasts = [f"{value} vs {first}" for value in later]
        index = _index(column, contrasts, splits, found.levels, compare)
        parts = ["mean", "lower", "upper", "prob_positive"]
        table = labelled(summary.reshape(len(index), -1), index, chosen.outputs, parts)
        between = f", {'over' if chosen.ratio else 'less'} that in the first subgroup" * compare
        meaning = chosen.meaning + between + found.manner
        if changing:
            meaning += ". It changes with time"
        if related := [] if fit.region.mixture(column) else determining_columns(fit, column):
            meaning += f". {quote_some(related)} nearly determine{'s' * (len(related) == 1)} it"
        return described(
            table,
            meaning,
            basis=self.basis if self._frees([column]) else _AS_FITTED,
            ratio=chosen.ratio,
            determined_by=related,
        )

    def adjusted_means(
        self, column: Hashable, values: Sequence, by: Hashable, X: Table | None, prob: float
    ) -> pd.DataFrame:
        """The averages over the rows whose differences are the column's effect."""
        chosen, splits = self.fit.posterior.family.predicted(None), as_list(by)
        found = self._averages(column, values, splits, X, None, chosen.quantity, False)
        summary = found.posterior.summary(found.means, prob)
        summary[:, found.unsupported] = np.nan
        index = _index(column, list(map(shown, found.values)), splits, found.levels, False)
        parts = ["mean", "lower", "upper"]
        table = labelled(summary.reshape(len(index), -1), index, chosen.outputs, parts)
        return described(table, chosen.meaning)

    def _averages(
        self,
        column: Hashable,
        values: Sequence | None,
        splits: list[Hashable],
        X: Table | None,
        sample_weight: Target | None,
        quantity: Quantity,
        compare: bool,
    ) -> _Averages:
        fit = self.fit
        given, group, settings = _settings(fit, column, values)
        rows = fit.posterior.blueprint.rows if X is None else fit.rows(X)
        weights, manner = row_weights(fit, X, rows, sample_weight)
        levels, subsets, marks = subgroups(fit, splits, X, rows, weights > 0)
        if compare and len(levels) < 2:
            raise ValueError("compare=True needs `by`, a column with two levels or more.")
        # Each group's own slope is the question only where the groups themselves are asked about.
        own_slopes = any(name in fit.encoder.roles_.groupings for name in splits)
        used = subsets
        if self.freed_by and not splits:
            _, used, marks = subgroups(fit, list(self.freed_by), X, rows, weights > 0)
        if own_slopes or len(used) > MOST_SUBGROUPS or not marks.any():
            _, used, marks = subgroups(fit, [], X, rows)
        if aliases := subgroup_aliases(fit, column, splits, marks):
            raise ValueError(
                f"These rows cannot show how the effect of {quote(column)} differs by "
                f"{quote_some(splits)}: that interaction is aliased with {', '.join(aliases)}. "
                "Add runs that tell them apart, or drop a column that is known to have no effect."
            )
        variants = [with_inputs(rows, group, setting) for setting in settings]
        variants, others_give_way = giving_way(fit, column, variants)
        is_untested = np.any([fit.region.untested(own.X) for own in variants], axis=0)
        along: Along = "trend" if values is None else "seasons"
        posterior, variants = self._replace(along=along).answering(
            column, marks, variants, None if X is None else rows, used
        )
        shares, count = subsets * weights, draws_for(posterior, rows)
        means = average_means(posterior, variants, shares, count, own_slopes, quantity)

        unsupported = (shares @ is_untested > _NEARLY_ALL * shares.sum(axis=1)) & bool(splits)
        manner += others_give_way
        if self.sample and trend_inputs(fit.posterior.blueprint)[group].any():
            manner += ", along the trend" + " and the seasons" * (along == "seasons")
        manner += _untested(is_untested, weights)
        return _Averages(posterior, means, given, levels, unsupported, manner)

    @property
    def basis(self) -> str:
        """Which model answers, in a sentence."""
        return _FREED if self.sample else _AS_FITTED

    def answering(
        self,
        column: Hashable,
        marks: np.ndarray,
        variants: list[Rows],
        observed: Rows | None,
        subsets: np.ndarray,
    ) -> tuple[Posterior, list[Rows]]:
        """The posterior that answers for a column, and some variants of rows as it takes them."""
        check_not_matched(self.fit)
        if not (self.sample and self._frees(self.together or [column])):
            return self.fit.posterior, variants
        freed = self._freed(column, marks, self.sample)
        return freed.fit.posterior, [
            freed.variant(observed, each, subsets, self.along) for each in variants
        ]

    def _frees(self, columns: Sequence[Hashable]) -> bool:
        encoder, seen = self.fit.encoder, in_network(self.fit.posterior.blueprint)
        return any(seen[encoder.groups_[encoder.place(column)]].any() for column in columns)

    def _freed(
        self, column: Hashable, marks: np.ndarray, sample: Callable[[Blueprint], Fit]
    ) -> Freed:
        columns, kept = tuple(self.together) or (column,), self.fit.freed
        if (key := (columns, self.paired, marks.tobytes())) not in kept:
            if len(kept) >= _KEPT_FITS:
                del kept[next(iter(kept))]
            kept[key] = free(self.fit, columns, marks, sample, self.paired)
            run = kept[key].fit.convergence
            if self.fit.convergence.converged and not run.converged:
                message = f"The run for the effect of {quote_some(columns)} says: {run.verdict}"
                warnings.warn(message, ConvergenceWarning, stacklevel=6)
        return kept[key]


def draws_for(posterior: Posterior, rows: Rows) -> int:
    """How many draws an average over these rows can afford."""
    return 500 if posterior.blueprint.reduced else int(np.clip(2e9 // rows.X.size, 400, _DRAWS))


def _settings(
    fit: Fit, column: Hashable, values: Sequence | None
) -> tuple[pd.Series, np.ndarray, np.ndarray]:
    """The values to compare, the column's places among the inputs, and those values scaled."""
    fit.encoder.check_has_features()
    fit.encoder.place(column)
    usual = usual_values(fit.values(column, fit.posterior.blueprint.rows))  # it must have varied
    values = usual if values is None else values
    if isinstance(values, str) or np.ndim(values) != 1 or len(values) < 2:
        raise ValueError(
            f"values={values!r} must list two or more: the first is compared with the rest."
        )
    given = pd.Series(list(values), dtype=object).infer_objects()
    group, settings = fit.setting(column, fit.encoder.setting(column, given))
    if (far := fit.region.beyond(group, settings)).any():
        message = (
            f"{quote_some(given[far])} lies far outside the training values of {quote(column)}"
        )
        warnings.warn(f"{message}, so the effect rests on the prior.", TableWarning, stacklevel=5)
    return given, group, settings


def _untested(is_untested: np.ndarray, weights: np.ndarray) -> str:
    """A sentence, if a contrast takes many rows to a value that their level was never seen with."""
    share = np.average(is_untested, weights=weights)
    if share < _MANY_ROWS:
        return ""
    return (
        f". In {share:.0%} of the rows this leaves the range that a level was seen over, and "
        "there it rests on the prior"
    )


def _index(
    column: Hashable,
    contrasts: list[str],
    splits: list[Hashable],
    levels: list[tuple],
    compare: bool,
) -> pd.Index:
    if not splits:
        return pd.Index(contrasts, name=column)
    names: list = [name if name != column else None for name in splits]
    if compare:
        levels = against_first(levels)
        names = [", ".join(map(str, splits))] if splits[1:] else names
    pairs = [(contrast, *level) for contrast in contrasts for level in levels]
    return pd.MultiIndex.from_tuples(pairs, names=[column, *names])


def against_first(levels: list[tuple]) -> list[tuple]:
    """A label for each later subgroup's comparison with the first."""
    first, *later = (", ".join(map(shown, level)) for level in levels)
    return [(f"{level} vs {first}",) for level in later]


def usual_values(column: pd.Series) -> list:
    """Every level, or the quartiles. Where those tie, their value and a usual other one."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        values = list(column.cat.categories)
    else:
        # Of these, only values that occur are compared.
        few = column.nunique() <= MOST_LEVELS or column.dtype.kind == "M"
        values = column.quantile([0.25, 0.75], "nearest" if few else "linear").tolist()
        if column.dtype.kind == "f" and not few and values[0] < values[1]:
            digits = 2 - int(np.floor(np.log10(values[1] - values[0])))
            values = [_rounded(value, digits) for value in values]
        if values[0] == values[1] and len(others := column[column != values[0]].dropna()):
            values = sorted([values[0], others.quantile(0.5, "nearest")])
    if len(set(values)) < 2:
        raise ValueError(
            f"{quote(column.name)} was constant in training, so its effect is unknown."
        )
    return values


def _rounded(value: float, digits: int) -> float:
    """To so many decimals, or else to two significant digits: a low dose must not become none."""
    if abs(value) < 10.0 ** -(digits + 9):  # a zero, as it comes back from scaling
        return 0.0
    return round(value, max(digits, 1 - int(np.floor(np.log10(abs(value))))))


def shown(value: object) -> str:
    """A value as a contrast's label has it."""
    return f"{value:.6g}" if isinstance(value, float) else str(value).removesuffix(" 00:00:00")
