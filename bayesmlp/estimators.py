"""The two scikit-learn estimators."""

import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from bayesmlp import storage
from bayesmlp.estimator_base import BayesianMLP, RandomState
from bayesmlp.explaining import labelled
from bayesmlp.fitting import LOG_HINT
from bayesmlp.model_file import ModelFile
from bayesmlp.targets import Classes, Quantities

_ARGUMENTS = """

    The options of the model, and `sampler`, default to None: whatever the model file says.

    Parameters
    ----------
    hidden_layer_sizes : tuple of int. () gives a linear model; None chooses from the table.
    activation : "relu" (the default), "smooth_relu", "sigmoid" or "tanh".
    prior : "normal" (the default), "laplace", "hierarchical", "ard", "hierarchical_ard" or
        "horseshoe".
    prior_scale : τ₀, the prior sd of every weight. By default it is chosen from the training rows.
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
_REGRESSION = """
    noise_prior : (α₀, β₀) of the InverseGamma prior on σ², for a standardised target. By default
        it is chosen from the training rows.
    likelihood : "normal" (the default), "student_t", "heteroscedastic" or "heteroscedastic_t".
    target_transform : None or "log". Results stay in the target's own units."""


class BayesianMLPRegressor(RegressorMixin, BayesianMLP):
    __doc__ = "A Bayesian neural network for one or several numeric targets." + _ARGUMENTS.format(
        own=_REGRESSION
    )

    _task = "regression"
    _options = (*BayesianMLP._options, "noise_prior", "likelihood")

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | None = None,
        *,
        activation: str | None = None,
        prior: str | None = None,
        prior_scale: float | None = None,
        noise_prior: tuple[float, float] | None = None,
        fan_in: bool | None = None,
        likelihood: str | None = None,
        target_transform: str | None = None,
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
        self.noise_prior = noise_prior
        self.likelihood = likelihood
        self.target_transform = target_transform
        super().__init__(
            hidden_layer_sizes,
            activation=activation,
            prior=prior,
            prior_scale=prior_scale,
            fan_in=fan_in,
            scaling=scaling,
            sampler=sampler,
            model_file=model_file,
            chains=chains,
            draws=draws,
            tune=tune,
            thin=thin,
            n_jobs=n_jobs,
            progressbar=progressbar,
            random_state=random_state,
        )

    def _learn_target(self, y: Any, file: ModelFile) -> Quantities:
        return Quantities.learn(y, self.target_transform, file.standardize_y)

    def predict(self, X: Any) -> np.ndarray:
        """The predictive mean: (n,), or (n, p) for p targets."""
        return self._posterior.mean(self._scaled(X))

    def predict_interval(self, X: Any, prob: float = 0.9) -> np.ndarray:
        """Equal-tailed intervals for y, noise included: (n, 2) or (n, p, 2)."""
        target = self._posterior.target
        ends = self._posterior.interval(self._scaled(X), prob)
        if isinstance(target, Quantities) and target.positive and (ends < 0).any():
            warnings.warn(LOG_HINT, stacklevel=2)
        return ends

    def uncertainty(self, X: Any) -> pd.DataFrame:
        """Each row's predictive variance: its `total`, the `noise`, and the `model`'s ignorance."""
        parts = self._posterior.uncertainty(self._scaled(X))
        outputs = self._posterior.target.outputs
        return labelled(parts, self._index(X), outputs, ["total", "noise", "model"])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class BayesianMLPClassifier(ClassifierMixin, BayesianMLP):
    __doc__ = "A Bayesian neural network for class labels." + _ARGUMENTS.format(own="")

    _task = "classification"

    def _learn_target(self, y: Any, file: ModelFile) -> Classes:
        return Classes.learn(y)

    @property
    def classes_(self) -> np.ndarray:
        """The labels, in the order of `predict_proba`'s columns."""
        target = self._posterior.target
        assert isinstance(target, Classes)
        return target.classes

    def predict_proba(self, X: Any) -> np.ndarray:
        """Posterior predictive class probabilities: (n, classes)."""
        return self._posterior.mean(self._scaled(X))

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class."""
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def uncertainty(self, X: Any) -> pd.DataFrame:
        """Each row's entropy in nats: its `total`, the `noise`, and the `model`'s ignorance."""
        parts = self._posterior.uncertainty(self._scaled(X))
        return labelled(parts, self._index(X), None, ["total", "noise", "model"])


def load(
    path: str | os.PathLike[str], model_file: str | os.PathLike[str] | None = None
) -> BayesianMLPRegressor | BayesianMLPClassifier:
    """Open a saved model. One that was fitted with your own model file needs that file again."""
    fit, parameters = storage.read(path, model_file)
    kind = BayesianMLPClassifier if fit.posterior.blueprint.classes else BayesianMLPRegressor
    parameters["model_file"] = model_file
    estimator = kind(**parameters)
    estimator._adopt(fit)
    return estimator
