"""What a fitted estimator of any family can be asked."""

import warnings
from collections.abc import Hashable, Sequence, Sized
from copy import copy
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.utils.validation import check_is_fitted

from bayesmlp.answers import dependence, explaining, importance, shapley, signals, validating
from bayesmlp.answers.coefficients import coefficient_draws, coefficients
from bayesmlp.answers.effects import Effects
from bayesmlp.answers.grouped.variances import variance_components
from bayesmlp.estimators.plotting import Plots
from bayesmlp.evaluation.arguments import Table, Target, check_order
from bayesmlp.features import TableWarning
from bayesmlp.features.rows import UNSEEN, Rows
from bayesmlp.features.weights import checked_weights
from bayesmlp.fit import inference_data, refitting
from bayesmlp.fit.left_out import left_out
from bayesmlp.fit.posterior import Posterior, tail_probabilities
from bayesmlp.fit.result import Fit, per_draw
from bayesmlp.inference.runs.problem import Lengths
from bayesmlp.labels import quote
from bayesmlp.outputs import REPORT, FilePath, check_output, write_text

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData

    from bayesmlp.evaluation.report.findings import ReportParts
    from bayesmlp.evaluation.report.page import Report

type RandomState = int | np.random.RandomState | np.random.Generator | None


class Questions:
    """Predictions, draws, explanations and the report, from the `Fit` that an estimator holds."""

    _fit: Fit
    progressbar: bool | None
    _fitted_parameters: dict[str, Any]

    @property
    def _fitted(self) -> Fit:
        check_is_fitted(self)
        return self._fit

    @property
    def _posterior(self) -> Posterior:
        return self._fitted.posterior

    @property
    def _report_parts(self) -> "ReportParts":
        from bayesmlp.estimators.reporting.rows import report_parts  # a fit can spare Matplotlib

        return report_parts(self._posterior.family)

    def _rows(self, X: Table) -> Rows:
        self._fitted.warn_if_unconverged()
        return self._fitted.rows(X)

    @staticmethod
    def _labels(X: Table, rows: Sized) -> pd.Index:
        return X.index.to_flat_index() if isinstance(X, pd.DataFrame) else pd.RangeIndex(len(rows))

    def _predict(self, X: Table) -> np.ndarray:
        rows = self._rows(X)
        if (far := np.flatnonzero(self._fitted.region.outside(rows.X))).size:
            warnings.warn(
                f"{len(far):,} of {len(rows):,} rows lie far outside the training table, first row "
                f"{quote(self._labels(X, rows)[far[0]])}. Their predictions rest on the prior; "
                "unfamiliar(X) marks them.",
                TableWarning,
                stacklevel=3,
            )
        return self._posterior.mean(rows)

    @staticmethod
    def _score_weights(X: Table, y: Target, sample_weight: Target | None) -> np.ndarray | None:
        check_order(X=X, y=y, sample_weight=sample_weight)
        return None if sample_weight is None else checked_weights(sample_weight, len(y))

    def unfamiliar(self, X: Table) -> np.ndarray:
        """The rows that lie far outside the training table, or hold an unseen category: (n,)."""
        with warnings.catch_warnings(action="ignore", category=TableWarning):
            rows = self._fitted.rows(X)
        far = self._fitted.region.outside(rows.X)
        return far if rows.gaps is None else far | (rows.gaps == UNSEEN).any(axis=1)

    def effect(
        self,
        column: Hashable,
        values: Sequence | None = None,
        *,
        by: Hashable | list[Hashable] | None = None,
        X: Table | None = None,
        prob: float = 0.9,
        compare: bool = False,
        scale: str = "difference",
        time: float | None = None,
        sample_weight: Target | None = None,
    ) -> pd.DataFrame:
        """The average change in the prediction as `column` goes from `values[0]` to each other.

        The average is over the rows of X or of the training table, within each level of `by`. By
        default the first level is compared with each other, or the lower quartile with the upper.
        With `compare`, each later level of `by` gives its effect minus the first level's.
        The columns are `mean`, `lower`, `upper` and `prob_positive`, and their title says what the
        numbers are. Training rows keep their weights, and other rows of X take `sample_weight`.

        `scale` may also be "ratio", "odds_ratio", "hazard_ratio" or "restricted_mean". For
        survival, `time` compares the probability of outlasting it, or the incidence by then.

        Under a default prior, this fits the model again with a weak prior on the effect, and
        `attrs["basis"]` says so. An effect is causal only if the study's design makes it so.
        """
        self._fitted.warn_if_unconverged()
        return self._effects(column, values, by, X, prob, compare, scale, time, sample_weight)

    def coefficients(self, prob: float = 0.9) -> pd.DataFrame:
        """A regression table on the scale of the linear predictor: `mean`, `lower` and `upper`.

        A row is per unit of a column, or for a level against the first. Unless the model is
        linear, a number's is the slope of the least-squares line through its own share of the
        predictor. Columns are freed as for `effect`. A table of groups alone gives the pooled mean.
        """
        self._fitted.warn_if_unconverged()
        return coefficients(self._effects, prob)

    def coefficient_draws(self) -> xr.DataTree:
        """The draws behind `coefficients()`, as the variable `coefficient` of a `posterior`."""
        self._fitted.warn_if_unconverged()
        draws = coefficient_draws(self._effects).rename(
            coefficient="term"
        )  # ArviZ reserves "column"
        draws = draws.assign_coords(term=list(map(str, draws["term"].values)))
        return xr.DataTree.from_dict({"posterior": draws.to_dataset(name="coefficient")})

    def variance_components(self, prob: float = 0.9) -> pd.DataFrame:
        """By grouping, random slope and `noise`: `sd`, `lower`, `upper` and `share` of variance.

        For numbers they are in the target's units, and otherwise on the scale of the link.
        """
        self._fitted.warn_if_unconverged()
        return variance_components(self._fitted, prob)

    def loo(self) -> "ELPDData":
        """The log density of each training row, by a fit that has not seen it, for `az.compare`.

        That includes whatever is fitted beforehand. Where no shortcut is honest, as on a wide
        table, it takes five more fits, once.
        """
        self._fitted.warn_if_unconverged()
        return inference_data.loo(self._fitted, self.progressbar)

    def validate(
        self,
        X: Table,
        y: Target,
        *,
        by: Hashable | list[Hashable] | None = None,
        time: float | None = None,
        prob: float = 0.9,
        positive: Hashable = None,
    ) -> pd.DataFrame:
        """Scores on new rows, within each level of `by`: `value`, `lower` and `upper`.

        For survival, the risks are those by `time`, which defaults to the horizon. For classes,
        they are those of the `positive` one against the rest: by default the later of two.
        """
        self._fitted.warn_if_unconverged()
        return validating.validate(self._fitted, X, y, by, time, prob, positive)

    @property
    def _effects(self) -> Effects:
        """Columns are freed under a default prior, and under any other that was our choice."""
        fit, given = self._fitted, self._fitted_parameters
        file, ran = fit.posterior.blueprint.file, fit.convergence.sampler
        function = fit.posterior.blueprint.function
        default = function is not None and function.frees
        ours = "prior" in fit.recipe.reasons and given["prior_scale"] is None
        usual = ran in ("hamiltonian", "preconditioned", "langevin", "nuts", "advi", "slots")
        if ran == "map" or not (default or (ours and usual and given["fan_in"] is not False)):
            return Effects(fit, None)
        lengths = Lengths(*(given[name] for name in ("chains", "draws", "tune", "thin")))
        sampler = given["sampler"] or file.sampler
        if not usual:  # the posterior is the same, and a slower sampler's lengths would not suit
            sampler, lengths = "auto", Lengths(given["chains"])
        return Effects(fit, partial(refitting.refit, fit, sampler, lengths, given["n_jobs"]))

    def explain(self, X: Table, prob: float = 0.9) -> pd.DataFrame:
        """Shapley values by (row, column): `mean`, `lower` and `upper`.

        A row's means add up to its prediction minus `attrs["baseline"]`, the training rows' mean.
        """
        rows = self._rows(X)
        return shapley.explain(self._fitted, rows, self._labels(X, rows), prob)

    @property
    def plot(self) -> Plots:
        """Every plot of this fit, as in `plot.importance()`."""
        return Plots(self)

    def log_predictive_density(self, X: Table, y: Target) -> np.ndarray:
        """log p(y | x, training rows) for each row, in y's own units: (n,)."""
        check_order(X=X, y=y)
        return self._posterior.log_density(self._rows(X), self._posterior.family.as_measured(y))

    def sample_mean(self, X: Table) -> xr.DataArray:
        """Draws of y's mean f(x), or of the class probabilities: (chain, draw, row[, output])."""
        return self._per_draw(self._posterior.sample_mean(self._rows(X)), X).rename("mean")

    def sample_predictive(self, X: Table, random_state: RandomState = None) -> xr.DataArray:
        """Draws of y, noise included: (chain, draw, row[, output])."""
        posterior = self._posterior
        values = posterior.simulate(posterior.whole_draws(), self._rows(X), as_seed(random_state))
        return self._per_draw(posterior.family.decode(values), X)

    def sample_prior_predictive(
        self, draws: int = 200, random_state: RandomState = 0
    ) -> xr.DataArray:
        """Draws of y from the prior alone, on the rows of `idata_`: (1, draw, row[, output])."""
        Lengths(draws=draws)
        posterior, seed = self._posterior, as_seed(random_state)
        rows, batches = posterior.subsample, posterior.prior_draws(draws, seed)
        values = posterior.simulate(batches, posterior.blueprint.rows[rows], seed + 1)
        return per_draw(posterior.family.decode(values), 1, rows, posterior.family.outputs)

    def _per_draw(self, values: np.ndarray, X: Table) -> xr.DataArray:
        rows = self._labels(X, values[0]).to_numpy()
        return per_draw(
            values, self._fitted.convergence.chains, rows, self._posterior.family.outputs
        )

    def uncertainty(self, X: Table) -> pd.DataFrame:
        """Each row's `total` uncertainty, the `noise`'s part, and the `model`'s ignorance.

        They are variances or, for classes, entropies in nats.
        """
        parts = self._posterior.uncertainty(self._rows(X))
        outputs = self._posterior.family.outputs if parts.ndim > 2 else None
        return explaining.labelled(
            parts,
            X.index if isinstance(X, pd.DataFrame) else None,
            outputs,
            ["total", "noise", "model"],
        )

    def importance(self, prob: float = 0.9) -> pd.DataFrame:
        """How much each column moves the output, largest first.

        The measure is a draw's RMS change in output when the column is shuffled among the training
        rows. `mean`, `lower` and `upper` summarise it, and `prior` is its mean under the prior.
        Under the sparse prior it concerns the strong columns, and `inclusion` is the probability
        of being one.

        `gain`, from `gain_lower` to `gain_upper`, is what the column adds to the log density of a
        left-out row. It can be zero or less.
        """
        return importance.with_gains(self._shuffled(prob), self._fitted, prob, self.progressbar)

    def _shuffled(self, prob: float = 0.9) -> pd.DataFrame:
        """The same without the gains, for which rows must be left out."""
        if self._posterior.blueprint.sparse:
            return signals.importance(self._fitted, prob)
        return importance.importance(self._posterior, self._fitted.encoder, prob)

    def signals(self, prob: float = 0.9) -> pd.DataFrame:
        """Under the sparse prior, the smallest set of columns that holds each signal with `prob`.

        By (signal, column) it gives the `inclusion` probability, and the `mean`, `lower` and
        `upper` of the column's weight if it is the one, or NaN where too few draws hold it. It is
        empty when nothing stands out.
        """
        self._fitted.warn_if_unconverged()
        return signals.signals(self._fitted, prob)

    def partial_dependence(
        self, column: Hashable | list[Hashable], prob: float = 0.9
    ) -> pd.DataFrame:
        """The mean output by the values of a column, or of a pair: `mean`, `lower` and `upper`.

        The columns are freed as for `effect`.
        """
        return dependence.partial_dependence(self._effects, column, prob)

    def _curve(
        self,
        column: Hashable | list[Hashable],
        prob: float = 0.9,
        together: Sequence[Hashable] = (),
    ) -> pd.DataFrame:
        """The same for a plot. The columns that are listed in `together` are freed in one run."""
        effects = self._effects._replace(together=together)
        return dependence.partial_dependence(effects, column, prob, smooth=True)

    def _rare_levels(self, column: Hashable) -> list:
        from bayesmlp.estimators.reporting.trends import rare_levels

        return rare_levels(self._fitted, column)

    def _dates(self, X: Table) -> pd.Series | None:
        """The rows' first column of dates, if there is one."""
        fit, encoder = self._fitted, self._fitted.encoder
        if "date" not in encoder.kinds_:
            return None
        return fit.values(encoder.columns_[encoder.kinds_.index("date")], fit.rows(X))

    def _extra(self, X: Table, name: str, absent: float) -> np.ndarray:
        """Each row's exposure, trials or entry, in the user's units."""
        rows = self._fitted.rows(X)
        return self._posterior.family.decode_extras(rows.extras).get(
            name, np.full(len(rows), absent)
        )

    def _folds(self) -> list[tuple[Any, Any, np.ndarray, np.ndarray | None]]:
        """Copies that have not seen some rows of `training_data`, as the report takes them."""
        subsample, found = self._posterior.subsample, []
        for fold in left_out(self._fitted, self.progressbar):
            estimator, places = copy(self), np.flatnonzero(np.isin(subsample, fold.places))
            estimator._fit = fold.fit
            weights = None if fold.log_weights is None else np.exp(fold.log_weights)
            found.append((estimator, fold.rows(None)[subsample[places]], places, weights))
        return found

    def report(
        self,
        path: FilePath | None = None,
        X_test: Table | None = None,
        y_test: Target | None = None,
        overwrite: bool = False,
        prob: float = 0.9,
        about: Hashable = None,
    ) -> "Report":
        """Write the HTML report, if given a path. The result displays in Jupyter.

        Without `overwrite`, an existing file is replaced only if it is a report. `prob` is that
        of every interval. With `about`, the report leads with that column: its effect against the
        reference level and its adjusted means, also by visit where rows are repeated.
        """
        from bayesmlp.estimators.reporting.gathering import gather  # a fit can spare Matplotlib
        from bayesmlp.evaluation.report.sections import fit_report

        tail_probabilities(prob)
        parts = self._report_parts
        parts.prob = prob
        check_order(X_test=X_test, y_test=y_test)
        if path is not None:
            check_output(path, REPORT, overwrite)
        folds = None if self._posterior.at_mode else self._folds
        self._fitted.warned = True  # the page says it
        report = fit_report(gather(self, parts, X_test, y_test, folds, about))
        if path is not None:
            write_text(path, report.html)
        return report


def as_seed(random_state: RandomState) -> int:
    """One integer: scikit-learn rejects a Generator, and PyMC a RandomState."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31 - 1))
    if isinstance(random_state, Integral) and random_state >= 0:
        return int(random_state)
    raise ValueError(
        f"random_state={random_state!r} must be a whole number, a RandomState or a Generator."
    )
