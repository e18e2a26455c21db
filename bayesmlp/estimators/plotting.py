"""Every plot of a fit, as one call. Each method takes `ax`, and returns the axes."""

from typing import Any

import numpy as np
import pandas as pd

from bayesmlp.evaluation.arguments import check_order
from bayesmlp.labels import quote_some


class Plots:
    """`estimator.plot`. Where X and y may be left out, the training rows stand in."""

    def __init__(self, estimator: Any) -> None:
        self._model = estimator

    @property
    def _draw(self) -> Any:
        from bayesmlp.evaluation import plots  # a fit can spare Matplotlib

        return plots

    def _rows(self, X: Any, y: Any, *tasks: str) -> tuple[Any, Any]:
        model = self._model
        if tasks and not any(
            getattr(kind, "task", "") in tasks for kind in type(model._posterior.family).__mro__
        ):
            raise ValueError(
                f"This plot is for {' or '.join(tasks)}, not {model._posterior.family.task}."
            )
        if (X is None) != (y is None):
            raise ValueError("Give both X and y, or neither.")
        check_order(X=X, y=y)
        X, y = model.training_data() if X is None else (X, y)
        return X, pd.Series(np.asarray(y), name=model.target_names_[0]) if np.ndim(
            y
        ) == 1 and tasks != ("survival",) else y

    def _one_output(self, X: Any, y: Any, output: Any) -> tuple[pd.Series, np.ndarray, np.ndarray]:
        model, (X, y) = self._model, self._rows(X, y, "regression")
        name = model.target_names_[0] if output is None else output
        if name not in model.target_names_:
            raise ValueError(f"output={output!r} is none of the targets {model.target_names_}.")
        i, values = model.target_names_.index(name), model._posterior.family.read(y)
        n = len(values)
        ends = model.predict_interval(X).reshape(n, -1, 2)[:, i]
        return (
            pd.Series(values.reshape(n, -1)[:, i], name=name),
            model.predict(X).reshape(n, -1)[:, i],
            ends,
        )

    def _classes(self, X: Any, y: Any) -> tuple:
        X, y = self._rows(X, y, "classification")
        return y, self._model.predict_proba(X), self._model.classes_

    def importance(self, top: int = 20, *, ax: Any = None) -> Any:
        """How much each column moves the output."""
        return self._draw.plot_importance(self._model.importance(), top=top, ax=ax)

    def effect(self, column: Any, values: Any = None, *, ax: Any = None, **options: Any) -> Any:
        """The contrasts of `effect`, which takes the same arguments, with their intervals."""
        frame, label = (
            self._model.effect(column, values, **options),
            self._parts.predicted(self._model.target_names_),
        )
        return self._draw.plot_contrasts(frame, xlabel=f"Change in {label}", ax=ax)

    def explain(self, row: Any, top: int = 15, *, ax: Any = None) -> Any:
        """Each column's share of the prediction for a table of one row."""
        if len(row) != 1 or np.ndim(row) != 2:
            raise ValueError("Give a table of one row, such as X.iloc[[0]].")
        frame = self._model.explain(row).droplevel("row")
        size = frame.loc[:, frame.columns.get_level_values(-1) == "mean"].abs().sum(axis=1)
        label = f"Share of {self._parts.predicted(self._model.target_names_)}"
        return self._draw.plot_contrasts(
            frame.iloc[np.argsort(-size.to_numpy())[:top]], xlabel=label, ax=ax
        )

    def partial_dependence(self, column: Any, *, output: Any = None, ax: Any = None) -> Any:
        """The average prediction along a column, or over a list of two."""
        frame, names = self._model.partial_dependence(column), self._model.target_names_
        if output is None and self._model._posterior.family.levels == 2:
            output = self._model.classes_[1]
        outputs = self._model._posterior.family.outputs or names
        if output is not None and output not in outputs:
            raise ValueError(f"output={output!r} is none of {quote_some(outputs, 12)}.")
        label = self._parts.predicted(names if output not in names else [output], output)
        frame = frame if output is None or frame.columns.nlevels == 1 else frame[output]
        return self._draw.plot_partial_dependence(
            frame, ylabel=f"Average {label.removeprefix('the ')}", ax=ax
        )

    @property
    def _parts(self) -> Any:
        return self._model._posterior.family.report_parts()

    def uncertainty(self, X: Any = None, along: Any = None, *, ax: Any = None) -> Any:
        """The noise's and the model's parts, in order of their total or `along` a column of X."""
        frame = self._model.uncertainty(self._model.training_data()[0] if X is None else X)
        if along is not None and not isinstance(X, pd.DataFrame):
            raise ValueError("`along` names a column, so give X as a DataFrame.")
        x = None if along is None else X[along]
        return self._draw.plot_uncertainty(frame, x, ylabel=self._parts.spread, ax=ax)

    def trace(self, *, ax: Any = None) -> Any:
        """The chains of σ and of the predictions that mix most slowly."""
        return self._draw.plot_trace(self._parts.traced(self._model.monitored_), ax=ax)

    def rank(self, *, ax: Any = None) -> Any:
        """Whether those chains agree."""
        return self._draw.plot_rank(self._model.monitored_, ax=ax)

    def acf(self, *, ax: Any = None) -> Any:
        """Their autocorrelation."""
        return self._draw.plot_acf(self._parts.traced(self._model.monitored_), ax=ax)

    def prior_predictive(self, *, ax: Any = None) -> Any:
        """The training targets beside targets that are simulated from the prior."""
        y = pd.DataFrame(self._rows(None, None)[1]).set_axis(self._model.target_names_, axis=1)
        return self._parts.check(self._model.sample_prior_predictive(), y, "prior", ax)

    def posterior_predictive(self, *, ax: Any = None) -> Any:
        """The same from the posterior."""
        X, y = self._rows(None, None)
        y = pd.DataFrame(y).set_axis(self._model.target_names_, axis=1)
        return self._parts.check(self._model.sample_predictive(X, 0), y, "posterior", ax)

    def residuals(self, X: Any = None, y: Any = None, *, output: Any = None, ax: Any = None) -> Any:
        """Observed minus predicted, against the prediction."""
        return self._draw.plot_residuals(
            *self._one_output(X, y, output)[:2], against="prediction", ax=ax
        )

    def intervals(self, X: Any = None, y: Any = None, *, output: Any = None, ax: Any = None) -> Any:
        """Each row's 90% interval, and its observed value."""
        return self._draw.plot_intervals(*self._one_output(X, y, output), ax=ax)

    def rootogram(self, X: Any = None, y: Any = None, *, ax: Any = None) -> Any:
        """How often each count occurs, against how often it should."""
        X, y = self._rows(X, y, "counts")
        return self._draw.plot_rootogram(self._model.sample_predictive(X, 0), y, ax=ax)

    def roc(self, X: Any = None, y: Any = None, *, ax: Any = None) -> Any:
        """The ROC curve of each class against the rest."""
        return self._draw.plot_roc(*self._classes(X, y), ax=ax)

    def calibration(self, X: Any = None, y: Any = None, *, ax: Any = None) -> Any:
        """How often a class occurs, against the probability that it was given."""
        return self._draw.plot_calibration(*self._classes(X, y), ax=ax)

    def confusion(self, X: Any = None, y: Any = None, *, ax: Any = None) -> Any:
        """The observed classes against the most probable ones."""
        return self._draw.plot_confusion(*self._classes(X, y), ax=ax)

    def survival(self, X: Any, times: Any = None, *, ax: Any = None) -> Any:
        """The survival curves of a few rows, with 90% bands."""
        last = self._rows(None, None, "survival")[1].iloc[:, 0].max()
        frame = self._model.predict_survival(
            X, np.linspace(0, last, 60) if times is None else times
        )
        return self._draw.plot_survival(frame, xlabel=self._model.target_names_[0], ax=ax)

    def kaplan_meier(self, X: Any = None, y: Any = None, *, ax: Any = None) -> Any:
        """Predicted against observed survival, in thirds of the rows by their risk."""
        X, y = self._rows(X, y, "survival")
        y = pd.DataFrame(
            self._model._posterior.family.for_baselines(y), columns=self._model.target_names_
        )
        return self._parts.draw(self._parts.predict(self._model, X, y), ax)
