"""Simulation-based calibration of a small network (Talts and others, 2018).

Draw weights and data from the model, sample, and rank the truth among the draws. The ranks are
uniform if the sampler is right. The control fits a prior other than the one that made the data.
"""

from functools import partial

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy import stats

from bayesmlp.inference.backend.standing import declare
from bayesmlp.inference.runs.problem import Lengths, Problem
from bayesmlp.inference.runs.samplers import sample
from bayesmlp.models import regression_model
from bayesmlp.models.reductions.output_layer import output_layer

ROWS, UNITS, DRAWS, NOISE_PRIOR = 10, 3, 39, (3.0, 1.0)
THIN = {"metropolis": 400, "langevin": 100, "hamiltonian": 5, "collapsed": 3, "nuts": 3}


def network(X: np.ndarray, w: dict) -> np.ndarray:
    """f(x), written apart from the model file, so that it checks that too."""
    hidden = np.maximum(X @ w["W1"] / np.sqrt(2) + w["b1"], 0)
    return hidden @ w["W2"] * np.sqrt(2 / UNITS) + w["b2"]


def ranks(sampler: str, repeats: int, prior_scale: float = 1.0) -> np.ndarray:
    """(repeats, 3) ranks, from 0 to DRAWS, of σ² and of f at a training row and at a new one."""
    X = np.random.default_rng(0).normal(size=(ROWS + 1, 2))
    options = {"prior_scale": prior_scale, "noise_prior": NOISE_PRIOR}
    model = regression_model(X[:ROWS], X[:ROWS, 0], hidden_layer_sizes=(UNITS,), **options)
    declare(model, shipped=True)
    lengths = Lengths(chains=1, draws=DRAWS, tune=40, thin=THIN[sampler])
    problem, found = Problem(model, ROWS, lambda draws: draws[["sigma2"]], lengths), []
    name = sampler.replace("collapsed", "hamiltonian")
    if sampler == "collapsed":  # with the output layer integrated out
        problem.find_layer = partial(output_layer, model)
    for problem.seed in range(repeats):
        rng = np.random.default_rng([1, problem.seed])
        shapes = {"W1": (2, UNITS), "b1": UNITS, "W2": UNITS, "b2": ()}
        truth = {name: rng.normal(size=shape) for name, shape in shapes.items()}
        truth["sigma2"] = NOISE_PRIOR[1] / rng.gamma(NOISE_PRIOR[0])
        y = network(X[:ROWS], truth) + np.sqrt(truth["sigma2"]) * rng.normal(size=ROWS)
        pm.set_data({"targets": y}, model=model)
        draws = problem.parameters.posterior(sample(problem, name)[0].q)
        points = [{name: draws[name].values[0, i] for name in truth} for i in range(DRAWS)]
        true, *drawn = ([w["sigma2"], *network(X[-2:], w)] for w in [truth, *points])
        found.append(np.less(drawn, true).sum(axis=0))
    return np.array(found)


def prior_ranks(prior: str, repeats: int, inflated: float = 1.0) -> np.ndarray:
    """The same under a default prior, whose truths PyMC draws. The control inflates their means.

    The infinite layer's features are fitted once, to other targets, and then held fixed.
    """
    X = np.random.default_rng(0).normal(size=(ROWS, 2))
    layers = {} if prior == "infinite" else {"hidden_layer_sizes": (UNITS,)}
    model = regression_model(X, np.sin(2 * X[:, 0]), prior=prior, noise_prior=NOISE_PRIOR, **layers)
    declare(model, shipped=True)
    mean, names = model["y"].owner.inputs[-2], [rv.name for rv in model.free_RVs]
    summary = pt.concatenate([model["sigma2"][None], mean[-2:]])
    summarise = pytensor.function(model.free_RVs, summary, mode="FAST_COMPILE")
    truths = pm.draw([mean, summary], repeats, random_seed=1, mode="FAST_COMPILE")
    lengths = Lengths(chains=1, draws=DRAWS, tune=60, thin=THIN["collapsed"])
    problem, found = Problem(model, ROWS, lambda draws: draws[["sigma2"]], lengths), []
    problem.find_layer = partial(output_layer, model)
    for problem.seed, (f, true) in enumerate(zip(*truths, strict=True)):
        noise = np.sqrt(true[0]) * np.random.default_rng([1, problem.seed]).normal(size=ROWS)
        pm.set_data({"targets": inflated * f + noise}, model=model)
        draws = problem.parameters.posterior(sample(problem, "hamiltonian")[0].q)
        drawn = [summarise(*(draws[name].values[0, i] for name in names)) for i in range(DRAWS)]
        found.append(np.less(drawn, true).sum(axis=0))
    return np.array(found)


def p_value(found: np.ndarray) -> float:
    """Of uniform ranks, by χ² on 5 bins; the least of the three, times three."""
    counts = [np.bincount(column * 5 // (DRAWS + 1), minlength=5) for column in found.T]
    return min(1.0, 3 * stats.chisquare(counts, axis=1).pvalue.min())


if __name__ == "__main__":
    for name in THIN:
        print(f"{name}: p = {p_value(ranks(name, 200)):.2f}", flush=True)
    for prior in ("infinite", "adaptive"):
        print(f"the {prior} prior: p = {p_value(prior_ranks(prior, 200)):.2f}", flush=True)
    print(f"control, with τ₀ = 0.3: p = {p_value(ranks('hamiltonian', 200, 0.3)):.1g}")
