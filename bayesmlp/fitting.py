"""From a raw table to a `Fit`: encode, scale, build, sample."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pymc.logprob.basic import conditional_logp
from pymc.logprob.transforms import LogTransform
from pytensor.graph.replace import graph_replace

from bayesmlp.blueprint import Blueprint
from bayesmlp.contract import check_predicts
from bayesmlp.features import TableEncoder
from bayesmlp.inference.convergence import Convergence
from bayesmlp.inference.parameters import interpreted
from bayesmlp.inference.problem import Lengths, Problem
from bayesmlp.inference.progress import Progress
from bayesmlp.inference.samplers import check_sampler, sample
from bayesmlp.limits import check_size
from bayesmlp.model_file import ModelFile
from bayesmlp.monitoring import Monitor, in_user_units, noise_sd
from bayesmlp.posterior import Posterior, check_lengths
from bayesmlp.scaling import Scaler
from bayesmlp.targets import Classes, Quantities

LOG_HINT = (
    "The target is positive, but some intervals reach below zero: "
    "try target_transform='log' (--log-target)."
)
_NOISE_HINT = (
    "The targets share one noise level, as in the paper, but some are far noisier than others, so "
    "their intervals will be too narrow: try likelihood='heteroscedastic', or fit them apart."
)


@dataclass
class Fit:
    """All that a fit has learned. It is what a saved file holds."""

    encoder: TableEncoder
    scaler: Scaler
    posterior: Posterior
    stats: xr.Dataset
    monitored: xr.Dataset
    convergence: Convergence
    notes: list[str]

    def __getstate__(self) -> dict[str, Any]:
        return {name: self.__dict__[name] for name in self.__dataclass_fields__}

    def in_idata_units(self, values: np.ndarray) -> np.ndarray:
        """The model's y in the user's units. Classes stay codes, which ArviZ needs."""
        target = self.posterior.target
        return target.decode(values) if isinstance(target, Quantities) else values

    @property
    def stored_groups(self) -> dict[str, xr.Dataset]:
        """The groups of `idata` that need no computing."""
        posterior, target = self.posterior, self.posterior.target
        variables, rows = posterior.variables, posterior.subsample
        sigma = noise_sd(variables)
        # A model's own `sigma` keeps the model's scale: PyMC would read it back from here.
        if sigma is not None and "sigma" not in posterior.blueprint.sampled.model:
            variables = variables.assign(sigma=in_user_units(sigma, target))
        y = self.in_idata_units(posterior.blueprint.y[rows])
        coords: dict[str, Any] = {"row": rows}
        coords |= {"output": list(map(str, target.names))} if y.ndim > 1 else {}
        attrs = {"rows": f"{len(rows):,} of the {len(posterior.blueprint.y):,} training rows"}
        groups = {
            "posterior": variables,
            "observed_data": xr.Dataset({"y": (list(coords), y)}, coords, attrs),
        }
        return groups | ({"sample_stats": self.stats} if self.stats else {})

    @cached_property
    def model(self) -> pm.Model:
        """A build of the sampled model that the user may change, as with `pm.set_data`."""
        blueprint = self.posterior.blueprint
        return replace(blueprint, X=blueprint.X.copy(), y=blueprint.y.copy()).sampled.model

    @cached_property
    def idata(self) -> xr.DataTree:
        posterior, groups = self.posterior, self.stored_groups
        blueprint, rows = posterior.blueprint, posterior.subsample
        inputs, names = blueprint.rows(blueprint.X[rows]), list(map(str, posterior.target.names))
        simulated = posterior.predictor.simulate(posterior.draws, inputs, posterior.seed)
        densities = posterior.predictor.log_density(posterior.draws, inputs, blueprint.y[rows])
        densities += posterior.target.encode(posterior.target.decode(blueprint.y[rows]))[1]
        for name, values in {
            "posterior_predictive": self.in_idata_units(simulated),
            "log_likelihood": densities,
        }.items():
            group = per_draw(values, self.convergence.chains, rows, names).to_dataset()
            groups[name] = group.assign_attrs(groups["observed_data"].attrs)
        # PyMC compares these with the model's, before it reuses the draws.
        settings = {v.name: v.get_value() for v in blueprint.sampled.model.data_vars if not v.ndim}
        return xr.DataTree.from_dict(groups | {"constant_data": xr.Dataset(settings)})


def per_draw(values: np.ndarray, chains: int, rows: Any, outputs: list | None) -> xr.DataArray:
    """(draws, rows, ...) as a DataArray named y, of (chain, draw, row[, output])."""
    coords = {"chain": np.arange(chains), "draw": np.arange(len(values) // chains), "row": rows}
    coords |= {"output": outputs} if values.ndim > 2 else {}
    values = values.reshape(chains, -1, *values.shape[1:])
    return xr.DataArray(values, coords=coords, dims=list(coords), name="y")


def joint_log_density(blueprint: Blueprint, points: list[dict[str, Any]]) -> np.ndarray:
    """The sampled model's log prior and log likelihood at untransformed points: (points, 2)."""
    model = blueprint.sampled.model
    values = {rv: rv.type(rv.name) for rv in model.free_RVs}
    observed = model.rvs_to_values[model["y"]]
    terms = conditional_logp(values | {model["y"]: observed})
    potentials = graph_replace(model.potentials, values, strict=False) if model.potentials else []
    likelihood = terms.pop(observed).sum()
    prior = sum(term.sum() for term in [*terms.values(), *potentials])
    density = interpreted(list(values.values()), [prior, likelihood])
    with np.errstate(all="ignore"):
        return np.array([density(*(point[rv.name] for rv in values)) for point in points])


def fit_table(
    X: Any,
    y: Any,
    *,
    file: ModelFile,
    target: Quantities | Classes,
    options: dict[str, Any],
    scaling: str,
    sampler: Any,
    lengths: Lengths,
    n_jobs: int | None,
    seed: int,
    progress: Progress,
) -> Fit:
    """Fit the file's model to a raw table."""
    check_sampler(sampler)
    encoder = TableEncoder()
    encoded, values = encoder.fit_transform(X), target.encode(y)[0]
    check_lengths(encoded, values)
    classes = len(target.classes) if isinstance(target, Classes) else None
    check_size(len(encoded), encoded.shape[1], classes)
    scaler = Scaler(scaling).fit(encoded, indicators=encoder.indicators_)

    progress.phase("Building the model")
    blueprint, notes = Blueprint.draw_up(file, options, scaler.transform(encoded), values, classes)
    del encoded
    progress.phase("Compiling")
    with file.blamed():
        monitor = Monitor(blueprint, target)
        problem = Problem(
            blueprint.sampled.model, len(values), monitor, lengths, seed, n_jobs, progress
        )
        problem.initvals = _all_noise(blueprint)
        q = problem.parameters.scattered(np.random.default_rng(0))
        trial = problem.parameters.posterior(q[None, None])
        if not file.shipped:
            _check_runs(blueprint, trial)
        problem.late = _noise_shape(blueprint, trial)
        result, reason = sample(problem, sampler)

    variables, convergence = problem.parameters.posterior(result.q), result.convergence
    posterior = Posterior(blueprint, target, variables, seed, at_mode=convergence.sampler == "map")
    if blueprint.reduced:
        posterior.redraw_unseen()
    notes = [*encoder.notes_, scaler.note_, *notes, f"Sampler: {convergence.sampler}, {reason}."]
    if isinstance(target, Quantities):
        notes += _hints(posterior, target)
    stats = xr.Dataset({key: (("chain", "draw"), stat) for key, stat in result.stats.items()})
    if stats:
        stats = stats.assign(diverging=stats["divergences"] > 0)
        stats = stats.assign_coords(chain=variables["chain"], draw=variables["draw"])
    return Fit(encoder, scaler, posterior, stats, monitor.shown(variables), convergence, notes)


def _hints(posterior: Posterior, target: Quantities) -> list[str]:
    """Signs, in the training rows, that another likelihood would suit them better."""
    X, y, hints = posterior.blueprint.X, posterior.blueprint.y, []
    sigma, rows = noise_sd(posterior.variables), posterior.subsample[:200]
    shared = sigma is not None and sigma.ndim == 2 and "noise_b1" not in posterior.variables
    if shared and y[0].size > 1:
        means = posterior.predictor.mean(posterior.draws[::10], posterior.blueprint.rows(X[rows]))
        noise = (y[rows] - means.mean(axis=0)).std(axis=0)
        hints += [_NOISE_HINT] if noise.max() > 1.5 * noise.min() else []
    if target.positive and not target.log:
        lowest = np.argsort(y.reshape(len(y), -1).min(axis=1))[:50]
        hints += [LOG_HINT] if (posterior.interval(X[lowest], 0.9) < 0).any() else []
    return hints


def _all_noise(blueprint: Blueprint) -> dict[Any, Any]:
    """Start σ² at the variance of y. From its prior's tiny mean, every row would be an outlier."""
    bound = blueprint.sampled
    noise = [rv for rv in bound.model.free_RVs if rv.name == "sigma2"]
    return {
        rv: np.full(bound.shapes[rv.name], blueprint.y.var() or 1.0)
        for rv in noise
        if isinstance(bound.model.rvs_to_transforms[rv], LogTransform)
    }


def _noise_shape(blueprint: Blueprint, trial: xr.Dataset) -> list[str]:
    """The variables, σ apart, that leave the mean alone. Fitted early, they excuse hard rows."""
    model, predictor = blueprint.sampled.model, blueprint.sampled.predictor
    names = [rv.name for rv in model.free_RVs if rv.name not in ("sigma", "sigma2")]
    nudged = [trial, *(trial.assign({name: 0.9 * trial[name]}) for name in names)]
    draws = np.vstack([predictor.stack(point) for point in nudged])
    before, *after = predictor.mean(draws, blueprint.rows(blueprint.X[:50]))
    return [
        model.rvs_to_values[model[name]].name
        for name, mean in zip(names, after, strict=True)
        if np.array_equal(mean, before)
    ]


def _check_runs(blueprint: Blueprint, point: xr.Dataset) -> None:
    """Try a user's model at one point, before any time is spent on sampling it."""
    draw = blueprint.sampled.predictor.stack(point)
    check_predicts(blueprint.file, blueprint.sampled, draw, blueprint.rows(blueprint.X[:5]))
    try:
        values = {str(name): array.values[0, 0] for name, array in point.items()}
        finite = bool(np.isfinite(joint_log_density(blueprint, [values])).all())
    except ValueError:  # PyMC's check of a parameter, such as a rate that is negative
        finite = False
    if not finite:
        raise blueprint.file.error(
            "the log density is not finite at a random start. A parameter may be out of its "
            "range (a rate needs pm.math.exp), or the targets outside the likelihood's support "
            "(then set STANDARDIZE_Y = False)"
        )
