"""Every plot of a fit, as one call. Each method takes `ax`, and returns the axes."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from bayesmlp.answers import validating
from bayesmlp.answers.laboratory.curves import dose_curves, for_a_plot
from bayesmlp.answers.laboratory.optimum import surface
from bayesmlp.answers.laboratory.settings import Columns, Goal
from bayesmlp.answers.subgroups import as_list
from bayesmlp.evaluation.arguments import Table, Target, check_order
from bayesmlp.evaluation.censoring import split_limits
from bayesmlp.families import FAMILIES
from bayesmlp.labels import quote_some

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes
    from sklearn.base import BaseEstimator

    from bayesmlp.evaluation.report.findings import ReportParts
    from bayesmlp.evaluation.report.survival import SurvivalParts

type Panels = Axes | np.ndarray


class Plots:
    """`estimator.plot`. Where X and y may be left out, the training rows stand in."""

    def __init__(self, estimator: BaseEstimator) -> None:
        self._model = estimator

    @property
    def _draw(self) -> ModuleType:
        from bayesmlp.evaluation import plots  # a fit can spare Matplotlib

        return plots

    @property
    def _laboratory(self) -> ModuleType:
        from bayesmlp.evaluation.plots import laboratory

        return laboratory

    def _rows(self, X: Table | None, y: Target | None, task: str | None = None) -> tuple:
        """The rows to draw, for a plot that suits this `task` or any."""
        model, family = self._model, self._model._posterior.family
        if task and not isinstance(family, FAMILIES[task]):
            raise ValueError(f"This plot is for {task}, not {family.task}.")
        if (X is None) != (y is None):
            raise ValueError("Give both X and y, or neither.")
        check_order(X=X, y=y)
        X, y = model.training_data() if X is None else (X, y)
        if np.asarray(y).ndim == 1 and len(family.names) == 1:
            y = pd.Series(np.asarray(y), name=model.target_names_[0])
        return X, y

    def _one_output(
        self, X: Table | None, y: Target | None, output: Hashable
    ) -> tuple[pd.Series, np.ndarray, np.ndarray]:
        model, (X, y) = self._model, self._rows(X, y, "regression")
        name = model.target_names_[0] if output is None else output
        if name not in model.target_names_:
            raise ValueError(f"output={output!r} is none of the targets {model.target_names_}.")
        i, family = model.target_names_.index(name), model._posterior.family
        values = family.read(y)
        values = values.reshape(len(values), -1)
        # A censored row has no residual.
        measured = split_limits(family.cells(y))[1].reshape(values.shape)[:, i] == 0
        means = model.predict(X).reshape(values.shape)[measured, i]
        ends = model.predict_interval(X).reshape(*values.shape, 2)[measured, i]
        return pd.Series(values[measured, i], name=name), means, ends

    def _classes(self, X: Table | None, y: Target | None) -> tuple:
        X, y = self._rows(X, y, "classification")
        return y, self._model._predict(X), self._model._labels_by_code

    def importance(self, top: int = 20, *, ax: Axes | None = None) -> Panels:
        """Each column's gain for left-out rows; or, under the sparse prior, the signals."""
        if self._model._posterior.blueprint.sparse:
            shares = self._model._shuffled()
            return self._draw.plot_inclusion(shares, self._model.signals(), top=top, ax=ax)
        return self._draw.plot_importance(self._model.importance(), top=top, ax=ax)

    def effect(
        self,
        column: Hashable,
        values: Sequence | None = None,
        *,
        ax: Axes | None = None,
        **options: Any,
    ) -> Panels:
        """The contrasts of `effect`, which takes the same arguments, with their intervals."""
        frame = self._model.effect(column, values, **options)
        label = frame.attrs["meaning"]
        return self._draw.plot_contrasts(frame, xlabel=label[0].upper() + label[1:], ax=ax)

    def dose_for(
        self,
        column: Hashable,
        response: float | Sequence[float] | None = None,
        *,
        ax: Axes | None = None,
        **options: Any,
    ) -> Panels:
        """The dose-response curve, its points, and what `dose_for` gives for these arguments."""
        model, splits = self._model, as_list(options.get("by"))
        found = model.dose_for(column, response, **options | {"compare": False})
        curves = dose_curves(
            model._effects, column, splits, options.get("limits"), options.get("X")
        )
        return self._laboratory.plot_dose_response(
            **for_a_plot(model._fitted, curves, column, splits, options.get("prob", 0.9)),
            doses=found.to_numpy()[:, :3].reshape(len(curves.each), -1, 3),
            findings=found.attrs["findings"],
            ax=ax,
        )

    def optimum(
        self,
        columns: Columns = None,
        *,
        goal: Goal = None,
        limits: Mapping | None = None,
        fixed: Mapping | None = None,
        prob: float = 0.9,
        along: list[Hashable] | None = None,
        ax: Axes | None = None,
    ) -> Panels:
        """The outcome `along` one or two numbers, with the runs, the optimum and its doubt.

        By default those are the first two. The other `columns` are at their best.
        """
        settings = self._model._settings("optimum", columns, limits, fixed)
        return self._laboratory.plot_surface(**surface(settings, goal, along, prob), ax=ax)

    def suggest(
        self,
        n: int = 1,
        *,
        along: list[Hashable] | None = None,
        ax: Axes | None = None,
        **options: Any,
    ) -> Panels:
        """The same, with the runs that `suggest` gives for these arguments."""
        runs, goal = self._model.suggest(n, **options), options.get("goal")
        settings = self._model._settings(
            "suggest", *map(options.get, ("columns", "limits", "fixed"))
        )
        found = surface(settings, goal, along, 0.9)
        return self._laboratory.plot_surface(**found, suggested=runs, ax=ax)

    def interactions(
        self, columns: Columns = None, prob: float = 0.9, top: int = 15, *, ax: Axes | None = None
    ) -> Panels:
        """The strongest pairs of `interactions`, with their intervals."""
        frame = self._model.interactions(columns, prob).head(top)
        labels = [
            f"{first} × {second}" + f" = {aliases}" * bool(aliases)
            for (first, second), aliases in frame["aliases"].items()
        ]
        what = self._model._posterior.family.predicted(None).meaning
        return self._draw.plot_contrasts(
            frame.iloc[:, :3].set_axis(labels), xlabel=f"Difference of differences in {what}", ax=ax
        )

    def explain(self, row: Table, top: int = 15, *, ax: Axes | None = None) -> Panels:
        """Each column's share of the prediction for a table of one row."""
        if len(row) != 1 or np.ndim(row) != 2:
            raise ValueError("Give a table of one row, such as X.iloc[[0]].")
        frame = self._model.explain(row).droplevel("row")
        size = frame.loc[:, frame.columns.get_level_values(-1) == "mean"].abs().sum(axis=1)
        label = f"Share of {self._parts.predicted(self._model.target_names_)}"
        return self._draw.plot_contrasts(
            frame.iloc[np.argsort(-size.to_numpy())[:top]], xlabel=label, ax=ax
        )

    def partial_dependence(
        self,
        column: Hashable | list[Hashable],
        *,
        output: Hashable = None,
        ax: Axes | None = None,
    ) -> Panels:
        """The average prediction along a column, or over a list of two."""
        frame, names = self._model._curve(column), self._model.target_names_
        if output is None and self._model._posterior.family.levels == 2:
            output = self._model._labels_by_code[1]
        outputs = self._model._posterior.family.outputs or names
        if output is not None and output not in outputs:
            raise ValueError(f"output={output!r} is none of {quote_some(outputs, 12)}.")
        label = self._parts.predicted(names if output not in names else [output], output)
        frame = frame if output is None or frame.columns.nlevels == 1 else frame[output]
        return self._draw.plot_partial_dependence(
            frame, ylabel=f"Average {label.removeprefix('the ')}", ax=ax
        )

    @property
    def _parts(self) -> ReportParts:
        return self._model._report_parts

    def uncertainty(
        self, X: Table | None = None, along: Hashable = None, *, ax: Axes | None = None
    ) -> Panels:
        """The noise's and the model's parts, in order of their total or `along` a column of X."""
        frame = self._model.uncertainty(self._model.training_data()[0] if X is None else X)
        if along is not None and not isinstance(X, pd.DataFrame):
            raise ValueError("`along` names a column, so give X as a DataFrame.")
        x = None if along is None else pd.DataFrame(X)[along]
        return self._draw.plot_uncertainty(frame, x, ylabel=self._parts.spread, ax=ax)

    def trace(self, *, ax: Axes | None = None) -> Panels:
        """The chains of σ and of the predictions that mix most slowly."""
        return self._draw.plot_trace(self._parts.traced(self._model.monitored_), ax=ax)

    def rank(self, *, ax: Axes | None = None) -> Panels:
        """Whether those chains agree."""
        return self._draw.plot_rank(self._model.monitored_, ax=ax)

    def acf(self, *, ax: Axes | None = None) -> Panels:
        """Their autocorrelation."""
        return self._draw.plot_acf(self._parts.traced(self._model.monitored_), ax=ax)

    def prior_predictive(self, *, ax: Axes | None = None) -> Panels:
        """The training targets beside targets that are simulated from the prior."""
        return self._check(self._model.sample_prior_predictive(), "prior", ax)

    def posterior_predictive(self, *, ax: Axes | None = None) -> Panels:
        """The same from the posterior."""
        draws = self._model.sample_predictive(self._model.training_data()[0], 0)
        return self._check(draws, "posterior", ax)

    def _check(self, draws: xr.DataArray, source: str, ax: Axes | None) -> Panels:
        from bayesmlp.estimators.reporting.rows import extra

        model, parts, (X, y) = self._model, self._parts, self._model.training_data()
        observed = parts.frame(y, model.target_names_).set_axis(model.target_names_, axis=1)
        return parts.check(draws, observed, extra(parts, model, X), source, ax)

    def residuals(
        self,
        X: Table | None = None,
        y: Target | None = None,
        *,
        output: Hashable = None,
        ax: Axes | None = None,
    ) -> Panels:
        """Observed minus predicted, against the prediction."""
        return self._draw.plot_residuals(
            *self._one_output(X, y, output)[:2], against="prediction", ax=ax
        )

    def intervals(
        self,
        X: Table | None = None,
        y: Target | None = None,
        *,
        output: Hashable = None,
        ax: Axes | None = None,
    ) -> Panels:
        """Each row's 90% interval, and its observed value."""
        return self._draw.plot_intervals(*self._one_output(X, y, output), ax=ax)

    def rootogram(
        self, X: Table | None = None, y: Target | None = None, *, ax: Axes | None = None
    ) -> Panels:
        """How often each count occurs, against how often it should."""
        X, y = self._rows(X, y, "counts")
        return self._draw.plot_rootogram(self._model.sample_predictive(X, 0), y, ax=ax)

    def roc(
        self, X: Table | None = None, y: Target | None = None, *, ax: Axes | None = None
    ) -> Panels:
        """The ROC curve of each class against the rest."""
        return self._draw.plot_roc(*self._classes(X, y), ax=ax)

    def calibration(
        self, X: Table | None = None, y: Target | None = None, *, ax: Axes | None = None
    ) -> Panels:
        """How often a class occurs, against the probability that it was given."""
        return self._draw.plot_calibration(*self._classes(X, y), ax=ax)

    def confusion(
        self, X: Table | None = None, y: Target | None = None, *, ax: Axes | None = None
    ) -> Panels:
        """The observed classes against the most probable ones."""
        return self._draw.plot_confusion(*self._classes(X, y), ax=ax)

    def survival(
        self, X: Table, times: Sequence | None = None, *, ax: Axes | None = None
    ) -> Panels:
        """The survival curves of a few rows, with 90% bands."""
        last = self._rows(None, None, "survival")[1].iloc[:, 0].max()
        frame = self._model.predict_survival(
            X, np.linspace(0, last, 60) if times is None else times
        )
        return self._draw.plot_survival(frame, xlabel=self._model.target_names_[0], ax=ax)

    def kaplan_meier(
        self, X: Table | None = None, y: Target | None = None, *, ax: Axes | None = None
    ) -> Panels:
        """Predicted against observed survival or incidence, in thirds of the rows by their risk."""
        from bayesmlp.estimators.reporting.rows import predicted_rows

        rows = predicted_rows(self._model, self._parts, *self._rows(X, y, "survival"))
        return cast("SurvivalParts", self._parts).draw(rows, ax)

    def decision_curve(
        self,
        X: Table | None = None,
        y: Target | None = None,
        *,
        time: float | None = None,
        positive: Hashable = None,
        ax: Axes | None = None,
    ) -> Panels:
        """The net benefit of treating by the risk of a `positive` class or an event by `time`."""
        X, y = self._rows(X, y)
        rows = validating.checked_rows(self._model._fitted, X, y, time)
        risks = validating.risks(self._model._posterior, rows, y, time, positive)
        return self._draw.plot_decision_curve(*risks, ax=ax)
