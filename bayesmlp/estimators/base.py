"""What all estimators share."""

import os
import warnings
from collections.abc import Callable, Sequence
from contextlib import closing
from html import escape
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from bayesmlp.atomic import check_writable, write_text
from bayesmlp.families import Family
from bayesmlp.features.rows import Rows
from bayesmlp.fit import explaining
from bayesmlp.fit.fitting import fit_table
from bayesmlp.fit.posterior import Posterior
from bayesmlp.fit.result import Fit, per_draw
from bayesmlp.inference.backend.compiled import untraced
from bayesmlp.inference.runs.problem import Lengths
from bayesmlp.inference.runs.progress import Progress
from bayesmlp.saving import storage
from bayesmlp.specification.formulas import formulas
from bayesmlp.specification.model_file import ModelFile

type RandomState = int | np.random.RandomState | np.random.Generator | None


ESTIMATORS: dict[str, Any] = {}
"""The estimator of each family's `task`. Defining one lists it here."""

ARGUMENTS = """

    The options of the model, and `sampler`, default to None: whatever the model file says.

    Parameters
    ----------
    hidden_layer_sizes : tuple of int. () gives a linear model; None chooses from the table.
    activation : "relu", "smooth_relu", "sigmoid" or "tanh". By default it follows the prior.
    prior : "adaptive" (the default), "normal" (the paper's, and the default on a wide table),
        "laplace", "hierarchical", "ard", "hierarchical_ard" or "horseshoe".
    prior_scale : τ₀, the prior sd of every weight. Giving it makes "normal" the default prior.
    fan_in : whether a layer's input is divided by √fan-in. True by default.{own}
    scaling : of the inputs: "auto", "standard", "common" or "none".
    sampler : "auto" (the default), "metropolis", "langevin", "hamiltonian", "nuts", "advi", "map",
        or a callable that returns a PyMC step method, such as `pm.Metropolis`.
    model_file : the path of your own model file, reread at every fit.
    chains : how many.
    draws, tune, thin : `draws` and `tune` count kept steps of `thin` proposals. None lets the run
        choose and extend itself; a number is obeyed.
    n_jobs : processes. None gives one a chain, up to the cores, and one inside a parallel job.
    progressbar : whether to show progress and the fit's notes. None: on a terminal or in Jupyter.
    random_state : an int, a `RandomState` or a `Generator`.

    Attributes
    ----------
    convergence_ : whether the draws can be trusted; prints as advice.
    notes_, formulas_ : lines of text: how the table was read and what was chosen; the model.
    model_ : this fit's `pm.Model`, of scaled inputs and targets.
    idata_ : draws, predictive draws and log likelihoods, for ArviZ.
    monitored_ : σ and the dozen slowest-mixing predictions, for ArviZ's diagnostics.
    """


class BayesianMLP(BaseEstimator):
    """Fitting, sampling, explaining and saving, for any family."""

    _families: ClassVar[tuple[type[Family], ...]]
    _options: ClassVar[tuple[str, ...]] = (
        "hidden_layer_sizes",
        "activation",
        "prior",
        "prior_scale",
        "fan_in",
    )

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | None = None,
        *,
        activation: str | None = None,
        prior: str | None = None,
        prior_scale: float | None = None,
        fan_in: bool | None = None,
        scaling: str = "auto",
        sampler: str | Callable[[], Any] | None = None,
        model_file: str | os.PathLike[str] | None = None,
        chains: int = 4,
        draws: int | None = None,
        tune: int | None = None,
        thin: int | None = None,
        n_jobs: int | None = None,
        progressbar: bool | None = None,
        random_state: RandomState = None,
    ) -> None:
        self._keep(locals())

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store each argument as it is, under its own name, as scikit-learn requires."""
        for name in arguments.keys() - {"self"}:
            setattr(self, name, arguments[name])

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for family in cls._families:
            ESTIMATORS.setdefault(family.task, cls)

    @property
    def _family(self) -> type[Family]:
        """Which of `_families` the arguments ask for."""
        return self._families[0]

    def fit(self, X: Any, y: Any) -> Self:
        """Sample the posterior, given a raw table X: an array or a DataFrame, unscaled.

        Ctrl-C raises `KeyboardInterrupt` as usual, but the draws kept until then stay usable.
        """
        lengths = Lengths(self.chains, self.draws, self.tune, self.thin)
        if self.n_jobs is not None and not (
            np.issubdtype(type(self.n_jobs), np.integer) and self.n_jobs
        ):
            raise ValueError(f"n_jobs={self.n_jobs!r} must be a number of processes, -1 or None.")
        file = ModelFile.read(self.model_file, self._family.model_path())
        transform = getattr(self, "target_transform", None)
        options = {name: getattr(self, name) for name in self._options}
        # One thread: small products gain nothing from more, and a seed then repeats anywhere.
        with closing(Progress(self.progressbar)) as progress, threadpool_limits(1), untraced():
            fit = fit_table(
                X,
                y,
                file=file,
                family=self._family.learn(y, transform, file.standardize_y),
                options={name: value for name, value in options.items() if value is not None},
                scaling=self.scaling,
                sampler=file.sampler if self.sampler is None else self.sampler,
                lengths=lengths,
                n_jobs=self.n_jobs,
                seed=_seed(self.random_state),
                progress=progress,
            )
        self._adopt(fit)
        run = fit.convergence
        if run.interrupted:
            raise KeyboardInterrupt
        if progress.shown:
            print(*fit.notes, *([run] if run.converged or run.approximate else []), sep="\n")
        if not (run.converged or run.approximate):
            warnings.warn(str(run), ConvergenceWarning, stacklevel=2)
        return self

    def _adopt(self, fit: Fit) -> None:
        self._fit, self._fitted_parameters = fit, self.get_params()
        self.convergence_, self.notes_, self.encoder_ = fit.convergence, fit.notes, fit.encoder
        self.target_names_ = fit.posterior.family.names
        names = fit.encoder.input_names_
        self.n_features_in_ = len(names)
        self.__dict__.pop("feature_names_in_", None)
        if fit.encoder.by_name_ and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, dtype=object)

    @property
    def _fitted(self) -> Fit:
        check_is_fitted(self)
        return self._fit

    @property
    def _posterior(self) -> Posterior:
        return self._fitted.posterior

    def _rows(self, X: Any) -> Rows:
        fit = self._fitted
        return X if isinstance(X, Rows) else Rows(fit.scaler.transform(fit.encoder.transform(X)))

    @staticmethod
    def _index(X: Any) -> pd.Index | None:
        return X.index if isinstance(X, pd.DataFrame) else None

    @property
    def model_(self) -> pm.Model:
        """This fit's own model, of scaled inputs and targets; on a wide table, the reduced one."""
        return self._fitted.model

    @property
    def idata_(self) -> xr.DataTree:
        """The draws, with y's predictive draws and log likelihood on at most 1,000 rows."""
        return self._fitted.idata

    @property
    def monitored_(self) -> xr.DataTree:
        """σ and the dozen slowest-mixing predictions."""
        return xr.DataTree.from_dict({"posterior": self._fitted.monitored})

    @property
    def formulas_(self) -> list[str]:
        """The model, as lines of text."""
        return formulas(self._posterior.blueprint)

    def training_data(self) -> tuple[Rows, np.ndarray]:
        """The training rows of `idata_`: a handle that any method takes as X, and their y."""
        rows = self._posterior.blueprint.rows[self._posterior.subsample]
        return rows, self._posterior.family.decode(rows.y)

    def log_predictive_density(self, X: Any, y: Any) -> np.ndarray:
        """log p(y | x, training rows) for each row, in y's own units: (n,)."""
        return self._posterior.log_density(self._rows(X), y)

    def sample_mean(self, X: Any) -> xr.DataArray:
        """Draws of y's mean f(x), or of the class probabilities: (chain, draw, row[, output])."""
        return self._per_draw(self._posterior.sample_mean(self._rows(X)), X).rename("mean")

    def sample_predictive(self, X: Any, random_state: RandomState = None) -> xr.DataArray:
        """Draws of y, noise included: (chain, draw, row[, output])."""
        posterior = self._posterior
        values = posterior.simulate(posterior.whole_draws(), self._rows(X), _seed(random_state))
        return self._per_draw(posterior.family.decode(values), X)

    def sample_prior_predictive(
        self, draws: int = 200, random_state: RandomState = 0
    ) -> xr.DataArray:
        """Draws of y from the prior alone, on the rows of `idata_`: (1, draw, row[, output])."""
        Lengths(draws=draws)
        posterior, seed = self._posterior, _seed(random_state)
        rows, batches = posterior.subsample, posterior.prior_draws(draws, seed)
        values = posterior.simulate(batches, posterior.blueprint.rows[rows], seed + 1)
        return per_draw(posterior.family.decode(values), 1, rows, posterior.family.outputs)

    def _per_draw(self, values: np.ndarray, X: Any) -> xr.DataArray:
        index = self._index(X)
        rows = np.arange(values.shape[1]) if index is None else index.to_flat_index().to_numpy()
        return per_draw(values, self.convergence_.chains, rows, self._posterior.family.outputs)

    def uncertainty(self, X: Any) -> pd.DataFrame:
        """Each row's `total` uncertainty, the `noise`'s part, and the `model`'s ignorance.

        They are variances or, for classes, entropies in nats.
        """
        parts = self._posterior.uncertainty(self._rows(X))
        outputs = self._posterior.family.outputs if parts.ndim > 2 else None
        return explaining.labelled(parts, self._index(X), outputs, ["total", "noise", "model"])

    def importance(self, prob: float = 0.9) -> pd.DataFrame:
        """How much each column moves the output, largest first.

        The measure is a draw's RMS change in output when the column is shuffled among the training
        rows. `mean`, `lower` and `upper` summarise it, and `prior` is its mean under the prior.
        """
        return explaining.importance(self._posterior, self.encoder_, prob)

    def partial_dependence(self, column: Any, prob: float = 0.9) -> pd.DataFrame:
        """The mean output as `column` takes each of its values: `mean`, `lower` and `upper`."""
        fit = self._fitted
        return explaining.partial_dependence(fit.posterior, fit.encoder, fit.scaler, column, prob)

    def report(
        self, path: str | os.PathLike[str] | None = None, X_test: Any = None, y_test: Any = None
    ) -> Any:
        """Write the HTML diagnostic report, if given a path. The result displays in Jupyter."""
        from bayesmlp.evaluation.report.gathering import gather  # a fit can spare Matplotlib
        from bayesmlp.evaluation.report.sections import fit_report

        parts = self._posterior.family.report_parts()
        if path is not None:
            check_writable(path)
        report = fit_report(gather(self, parts, X_test, y_test))
        if path is not None:
            write_text(path, report.html)
        return report

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one netCDF file that `load` opens. It holds the training rows."""
        fit, parameters = self._fitted, self._fitted_parameters | {"model_file": None}
        # Code is not saved: a step method is known only by its name in `convergence_`.
        if callable(parameters["sampler"]):
            parameters["sampler"] = None
        if not isinstance(parameters["random_state"], Integral):
            parameters["random_state"] = fit.posterior.seed
        storage.write(path, fit, parameters)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        if not hasattr(self, "_fit"):
            return super()._repr_mimebundle_(**kwargs)
        notes = "".join(f"<li>{escape(note)}</li>" for note in self.notes_)
        html = f"<code>{escape(repr(self))}</code><ul>{notes}</ul>{self.convergence_._repr_html_()}"
        return {"text/plain": repr(self), "text/html": html}


def load(path: str | os.PathLike[str], model_file: str | os.PathLike[str] | None = None) -> Any:
    """Open a saved model. One that was fitted with your own model file needs that file again."""
    fit, parameters = storage.read(path, model_file)
    estimator = ESTIMATORS[fit.posterior.family.task](**parameters | {"model_file": model_file})
    estimator._adopt(fit)
    return estimator


def _seed(random_state: RandomState) -> int:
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
