"""What the regressor and the classifier share."""

import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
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

from bayesmlp import explaining, storage
from bayesmlp.fitting import Fit, fit_table, per_draw
from bayesmlp.formulas import formulas
from bayesmlp.inference.problem import Lengths
from bayesmlp.inference.progress import Progress, wanted
from bayesmlp.model_file import ModelFile
from bayesmlp.posterior import Posterior
from bayesmlp.targets import Classes, Quantities

type RandomState = int | np.random.RandomState | np.random.Generator | None


@dataclass(frozen=True)
class TrainingRows:
    """Training rows, already encoded and scaled, which the predicting methods take as X."""

    values: np.ndarray

    def __len__(self) -> int:
        return len(self.values)


class BayesianMLP(BaseEstimator):
    """Fitting, sampling, explaining and saving, for either task."""

    _task: ClassVar[str]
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
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.prior = prior
        self.prior_scale = prior_scale
        self.fan_in = fan_in
        self.scaling = scaling
        self.sampler = sampler
        self.model_file = model_file
        self.chains = chains
        self.draws = draws
        self.tune = tune
        self.thin = thin
        self.n_jobs = n_jobs
        self.progressbar = progressbar
        self.random_state = random_state

    def _learn_target(self, y: Any, file: ModelFile) -> Quantities | Classes:
        raise NotImplementedError

    def fit(self, X: Any, y: Any) -> Self:
        """Sample the posterior, given a raw table X: an array or a DataFrame, unscaled.

        Ctrl-C raises `KeyboardInterrupt` as usual, but the draws kept until then stay usable.
        """
        lengths = Lengths(self.chains, self.draws, self.tune, self.thin)
        if self.n_jobs is not None and not (isinstance(self.n_jobs, Integral) and self.n_jobs):
            raise ValueError(f"n_jobs={self.n_jobs!r} must be a number of processes, -1 or None.")
        file = ModelFile.read(self.model_file, self._task)
        options = {name: getattr(self, name) for name in self._options}
        progress = Progress(wanted(self.progressbar))
        # One thread: small products gain nothing from more, and a seed then repeats anywhere.
        try:
            with threadpool_limits(1):
                fit = fit_table(
                    X,
                    y,
                    file=file,
                    target=self._learn_target(y, file),
                    options={name: value for name, value in options.items() if value is not None},
                    scaling=self.scaling,
                    sampler=file.sampler if self.sampler is None else self.sampler,
                    lengths=lengths,
                    n_jobs=self.n_jobs,
                    seed=_seed(self.random_state),
                    progress=progress,
                )
        finally:
            progress.close()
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
        self.target_names_ = fit.posterior.target.names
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

    def _scaled(self, X: Any) -> np.ndarray:
        if isinstance(X, TrainingRows):
            return X.values
        return self._fitted.scaler.transform(self._fitted.encoder.transform(X))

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
        return formulas(self._posterior.blueprint, self._posterior.target)

    def training_data(self) -> tuple[TrainingRows, np.ndarray]:
        """The training rows of `idata_`: a handle that any method takes as X, and their y."""
        blueprint, rows = self._posterior.blueprint, self._posterior.subsample
        return TrainingRows(blueprint.X[rows]), self._posterior.target.decode(blueprint.y[rows])

    def log_predictive_density(self, X: Any, y: Any) -> np.ndarray:
        """log p(y | x, training rows) for each row, in y's own units: (n,)."""
        return self._posterior.log_density(self._scaled(X), y)

    def sample_mean(self, X: Any) -> xr.DataArray:
        """Draws of y's mean f(x), or of the class probabilities: (chain, draw, row[, output])."""
        return self._per_draw(self._posterior.sample_mean(self._scaled(X)), X).rename("mean")

    def sample_predictive(self, X: Any, random_state: RandomState = None) -> xr.DataArray:
        """Draws of y, noise included: (chain, draw, row[, output])."""
        posterior = self._posterior
        values = posterior.simulate(posterior.whole_draws(), self._scaled(X), _seed(random_state))
        return self._per_draw(posterior.target.decode(values), X)

    def sample_prior_predictive(
        self, draws: int = 200, random_state: RandomState = 0
    ) -> xr.DataArray:
        """Draws of y from the prior alone, on the rows of `idata_`: (1, draw, row[, output])."""
        Lengths(draws=draws)
        posterior, seed = self._posterior, _seed(random_state)
        rows, batches = posterior.subsample, posterior.prior_draws(draws, seed)
        values = posterior.simulate(batches, posterior.blueprint.X[rows], seed + 1)
        return per_draw(posterior.target.decode(values), 1, rows, posterior.target.outputs)

    def _per_draw(self, values: np.ndarray, X: Any) -> xr.DataArray:
        index = self._index(X)
        rows = np.arange(values.shape[1]) if index is None else index.to_flat_index().to_numpy()
        return per_draw(values, self.convergence_.chains, rows, self._posterior.target.outputs)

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
        from bayesmlp.reporting import write_report  # it imports Matplotlib, which a fit can spare

        check_is_fitted(self)
        return write_report(self, path, X_test, y_test)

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
