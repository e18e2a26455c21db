"""What all estimators share."""

import inspect
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import closing, contextmanager
from copy import deepcopy
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from threadpoolctl import threadpool_limits

from bayesmlp.estimators.laboratory import Laboratory
from bayesmlp.estimators.questions import RandomState, as_seed
from bayesmlp.estimators.summary import summary_html
from bayesmlp.evaluation.arguments import Table, Target
from bayesmlp.families import Family
from bayesmlp.features import TableEncoder
from bayesmlp.features.roles import ROLES
from bayesmlp.features.rows import Rows
from bayesmlp.fit.fitting import continue_fit, fit_table
from bayesmlp.fit.inference_data import inference_data
from bayesmlp.fit.result import Fit, prior_groups
from bayesmlp.inference.backend.compiled import in_doubles, untraced
from bayesmlp.inference.runs.problem import Lengths
from bayesmlp.inference.runs.progress import Progress
from bayesmlp.models.defaults.options import lookup
from bayesmlp.models.templates.catalogue import LIKELIHOODS
from bayesmlp.outputs import MODEL, FilePath, check_output
from bayesmlp.saving import storage
from bayesmlp.specification.choosing import draw_up
from bayesmlp.specification.graph.checks import check_model
from bayesmlp.specification.graph.formulas import formulas, kind_of_model
from bayesmlp.specification.model_file import ModelFile, family_named
from bayesmlp.specification.request import Request
from bayesmlp.specification.terms import CoefficientPriors
from bayesmlp.stopping import sigterm_as_interrupt

type Groupings = Hashable | list[Hashable] | dict[Hashable, list[Hashable]]

ESTIMATORS: dict[str, type["BayesianMLP"]] = {}
"""The estimator of each family's `task`. Defining one lists it here."""

ARGUMENTS = """

    The options of the model, and `sampler`, default to None: whatever the model file says.

    Parameters
    ----------
    hidden_layer_sizes : tuple of int, for a finite network. () gives a linear model. "auto" takes
        the default model or (16, 16, 16), whichever predicts held-out training rows better.
    activation : "relu", "smooth_relu", "sigmoid" or "tanh". By default it follows the prior.
    prior : "infinite" (the default), "adaptive" (the default with one given layer), "deep" (the
        default with more), "sparse" (the default on a wide table), "normal" (the paper's, and the
        default with sampler="metropolis" or a callable one), "laplace", "hierarchical", "ard",
        "hierarchical_ard" or "horseshoe".
    prior_scale : τ₀, the prior sd of every weight. Giving it makes "normal" the default prior.
    fan_in : whether a layer's input is divided by √fan-in. True by default.{own}
    scaling : of the inputs: "auto", "standard", "common" or "none".
    sampler : "auto" (the default), "metropolis", "langevin", "hamiltonian", "preconditioned",
        "nuts", "advi", "map", or a callable that returns a PyMC step method.
    model_file : the path of your own model file, reread at every fit.
    chains : how many.
    draws, tune, thin : `draws` and `tune` count kept steps of `thin` proposals. None lets the run
        choose and extend itself; a number is obeyed.
    n_jobs : how many chains run at once. None uses the cores, or one inside a parallel job.
    progressbar : whether to show progress and the fit's notes. None: on a terminal or in Jupyter.
    random_state : an int, a `RandomState` or a `Generator`.
    random_effects : a column of groups, by name or position; a list of them, in which "a/b" nests
        b within a; or a dict from each to the columns along which it has random slopes.
    weight_kind : "frequency" or "sampling". By default whole weights are frequencies.
    missing : a code that stands for a missing cell, such as -999, or a list. () if there is none.
    coefficient_priors : a dict from labels of `coefficients()` to the mean and sd of a Normal
        prior, in its units. Those columns are then taken out of the network.

    Attributes
    ----------
    convergence_ : whether the draws can be trusted; prints as advice.
    notes_, formulas_ : lines of text: how the table was read and what was chosen; the model.
    model_ : this fit's `pm.Model`, of scaled inputs and targets.
    idata_ : posterior and prior draws, predictive draws and log densities, for ArviZ.
    monitored_ : σ and the dozen slowest-mixing predictions, for ArviZ's diagnostics.
    """


class BayesianMLP(Laboratory, BaseEstimator):
    """Fitting and saving, for any family."""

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
        hidden_layer_sizes: Sequence[int] | str | None = None,
        *,
        activation: str | None = None,
        prior: str | None = None,
        prior_scale: float | None = None,
        fan_in: bool | None = None,
        scaling: str = "auto",
        sampler: str | Callable | None = None,
        model_file: FilePath | None = None,
        chains: int = 4,
        draws: int | None = None,
        tune: int | None = None,
        thin: int | None = None,
        n_jobs: int | None = None,
        progressbar: bool | None = None,
        random_state: RandomState = None,
        random_effects: Groupings = None,
        weight_kind: str | None = None,
        missing: ArrayLike | None = None,
        coefficient_priors: CoefficientPriors | None = None,
        **roles: object,
    ) -> None:
        self._keep(locals())

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store each argument as it is, under its own name, as scikit-learn requires."""
        if unknown := arguments["roles"].keys() - set(self._role_names):
            raise TypeError(f"{type(self).__name__} has no argument {unknown.pop()!r}.")
        for name, value in (arguments | arguments["roles"]).items():
            if name not in ("self", "roles"):
                setattr(self, name, value)

    @property
    def _role_names(self) -> list[str]:
        """The roles that a column of X can have for this estimator. Each is an argument."""
        tasks = {family.task for family in self._families}
        roles = {name: role for name, role in ROLES.items() if role.in_table}
        return [name for name, role in roles.items() if not role.tasks or tasks & set(role.tasks)]

    @property
    def _roles(self) -> dict[str, object]:
        return {name: getattr(self, name, None) for name in self._role_names}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return super().get_params(deep) | self._roles

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # `**roles` takes only the names in ROLES, so help and scikit-learn's checks do not see it.
        _, *arguments = inspect.signature(cls.__init__).parameters.values()
        cls.__signature__ = inspect.Signature([each for each in arguments if each.name != "roles"])
        for family in cls._families:
            ESTIMATORS.setdefault(family.task, cls)

    @property
    def _family(self) -> type[Family]:
        """Which of `_families` the arguments ask for."""
        likelihood = getattr(self, "likelihood", None)
        family = family_named(likelihood, self.model_file) or self._families[0]
        if family not in self._families:
            raise ValueError(
                f"That likelihood or model file is for {family.task}, which "
                f"{ESTIMATORS[family.task].__name__} fits."
            )
        return family

    def _model_options(self) -> dict[str, Any]:
        """The arguments that go to the model file. A user's file may know other likelihoods."""
        if not self.model_file:
            tasks = [family.task for family in self._families]
            known = {name: entry for name, entry in LIKELIHOODS.items() if entry.task in tasks}
            if (likelihood := getattr(self, "likelihood", None)) is not None:
                lookup(known, likelihood, "likelihood")
            for name, column in self._roles.items():
                needs = ROLES[name].tasks
                if column is not None and needs and self._family.task not in needs:
                    listed = " or ".join(repr(n) for n in known if known[n].task in needs)
                    raise ValueError(f"{name} needs {needs[0]}: set likelihood={listed}.")
        given = {name: getattr(self, name) for name in self._options}
        return {name: value for name, value in given.items() if value is not None}

    def fit(self, X: Table, y: Target, sample_weight: Target | None = None) -> Self:
        """Sample the posterior, given a raw table X: an array or a DataFrame, unscaled.

        See `weight_kind` for `sample_weight`. Ctrl-C raises `KeyboardInterrupt` as usual, but
        the draws kept until then stay usable.
        """
        lengths = Lengths(self.chains, self.draws, self.tune, self.thin)
        if self.n_jobs is not None and not (
            np.issubdtype(type(self.n_jobs), np.integer) and self.n_jobs
        ):
            raise ValueError(f"n_jobs={self.n_jobs!r} must be a number of cores, -1 or None.")
        request = self._request(X, y, sample_weight)
        with self._running() as progress:
            fit = fit_table(request, lengths, as_seed(self.random_state), self.n_jobs, progress)
        self._fitted_parameters = self.get_params()
        return self._announce(fit, progress, fit.notes)

    def prior_check(self, X: Table, y: Target, draws: int = 200) -> xr.DataTree:
        """`prior`, `prior_predictive` and `observed_data` for ArviZ, without any sampling.

        This is the prior that `fit` would use, with whatever it would choose from these rows.
        """
        Lengths(draws=draws)
        with threadpool_limits(1), untraced(), in_doubles():
            blueprint = draw_up(self._request(X, y, None))
            check_model(blueprint)
            blueprint.reduce()
            seed = as_seed(deepcopy(self.random_state))
            return xr.DataTree.from_dict(prior_groups(blueprint, draws, seed))

    def _request(self, X: Table, y: Target, sample_weight: Target | None) -> Request:
        family = self._family
        file = ModelFile.given(self.model_file, family)
        return Request(
            *(X, y, sample_weight, file, self._model_options()),
            encoder=TableEncoder(self.missing, **self._roles),
            family=family,
            target_transform=getattr(self, "target_transform", None),
            weight_kind=self.weight_kind,
            scaling=self.scaling,
            sampler=getattr(file, "sampler", "auto") if self.sampler is None else self.sampler,
            family_options=family.options_of(self),
            coefficient_priors=self.coefficient_priors,
        )

    def sample_more(self) -> Self:
        """Continue the chains for as long again, and further if need be, also after `load`."""
        fit = self._fitted
        sampler = self._fitted_parameters["sampler"] or fit.posterior.blueprint.file.sampler
        with self._running() as progress:
            fit = continue_fit(fit, sampler, self.n_jobs, progress)
        return self._announce(fit, progress, [])

    @contextmanager
    def _running(self) -> Iterator[Progress]:
        # One thread: small products gain nothing from more, and a seed then repeats anywhere.
        with (
            closing(Progress(self.progressbar)) as progress,
            threadpool_limits(1),
            untraced(),
            sigterm_as_interrupt(),
        ):
            yield progress

    def _announce(self, fit: Fit, progress: Progress, notes: list[str]) -> Self:
        self._adopt(fit)
        run = fit.convergence
        if run.interrupted:
            raise KeyboardInterrupt
        if progress.shown:
            print(*notes, *([run] if run.converged or run.approximate else []), sep="\n")
        if not (run.converged or run.approximate):
            fit.warned = True
            warnings.warn(str(run), ConvergenceWarning, stacklevel=3)
        return self

    def _adopt(self, fit: Fit) -> None:
        self._fit = fit
        self.convergence_, self.notes_, self.encoder_ = fit.convergence, fit.notes, fit.encoder
        self.target_names_ = fit.posterior.family.names
        names = fit.encoder.input_names_
        self.n_features_in_ = len(names)
        self.__dict__.pop("feature_names_in_", None)
        if fit.encoder.by_name_ and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, dtype=object)

    @property
    def model_(self) -> pm.Model:
        """This fit's own model, of scaled inputs and targets; on a wide table, the reduced one."""
        return self._fitted.model

    @property
    def idata_(self) -> xr.DataTree:
        """A fresh copy of the posterior and the prior, with y's draws and log likelihood."""
        if self._fitted.convergence.sampler == "map":
            warnings.warn(
                "A 'map' fit holds one optimum a chain, and no posterior draws, so az.loo and "
                "ArviZ's diagnostics do not apply. Compare such fits with evaluate.",
                stacklevel=2,
            )
        return inference_data(self._fitted, self.progressbar)

    @property
    def monitored_(self) -> xr.DataTree:
        """σ and the dozen slowest-mixing predictions."""
        return xr.DataTree.from_dict({"posterior": self._fitted.monitored.copy(deep=True)})

    @property
    def formulas_(self) -> list[str]:
        """The model, as lines of text."""
        return formulas(self._posterior.blueprint)

    @property
    def kind_(self) -> str:
        """What kind of model it is, in a few words."""
        return kind_of_model(self._posterior.blueprint)

    def template(self) -> str:
        """The text of this fit's model file, to copy and edit. It is the code that ran."""
        return self._posterior.blueprint.file.text

    def training_data(self) -> tuple[Rows, Target]:
        """The training rows of `idata_`: a handle that any method takes as X, and their y."""
        rows = self._posterior.blueprint.rows[self._posterior.subsample]
        return rows, self._posterior.family.observed(rows)

    def save(self, path: FilePath, overwrite: bool = False) -> None:
        """Write one netCDF file that `load` opens. It holds the training rows, so it is private.

        Without `overwrite`, an existing file is replaced only if it is a saved model.
        """
        check_output(path, MODEL, overwrite)
        fit, parameters = self._fitted, self._fitted_parameters | {"model_file": None}
        # Code is not saved: a step method is known only by its name in `convergence_`.
        if callable(parameters["sampler"]):
            parameters["sampler"] = None
        if not isinstance(parameters["random_state"], Integral):
            parameters["random_state"] = fit.posterior.seed
        with untraced():
            storage.write(path, fit, parameters)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _repr_mimebundle_(self, **kwargs: object) -> dict[str, str]:
        if not hasattr(self, "_fit"):
            return super()._repr_mimebundle_(**kwargs)
        return {"text/plain": repr(self), "text/html": summary_html(self)}


def load(path: FilePath, model_file: FilePath | None = None) -> Any:
    """Open a saved model. One that was fitted with your own model file needs that file again."""
    with untraced():
        fit, parameters = storage.read(path, model_file)
    parameters["model_file"] = model_file
    estimator = ESTIMATORS[fit.posterior.family.task](**parameters)
    estimator._adopt(fit)
    estimator._fitted_parameters = estimator.get_params()
    return estimator
