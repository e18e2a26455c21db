"""Seeking a noisy maximum in 10 random runs and 5 batches of 3, by `suggest` and by its peers.

A method's regret is that of the setting which it recommends at the end. Random search recommends
its best run, and the others the peak of their fitted mean.
"""

import warnings
from collections.abc import Callable
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

from bayesmlp import BayesianMLPRegressor

FIRST, BATCHES, BATCH = 10, 5, 3


class Problem(NamedTuple):
    """A function of the unit cube, and of a last column of codes if it has `levels`."""

    function: Callable[[np.ndarray], np.ndarray]
    numbers: int
    peak: float
    noise: float
    levels: int = 0

    def random(self, rng: Generator, count: int) -> np.ndarray:
        X = rng.random((count, self.numbers))
        return np.column_stack([X, rng.integers(self.levels, size=count)]) if self.levels else X


def branin(X: np.ndarray) -> np.ndarray:
    a, b = 15 * X[:, 0] - 5, 15 * X[:, 1]
    valley = b - 5.1 / (4 * np.pi**2) * a**2 + 5 / np.pi * a - 6
    return -(valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10)


def hartmann(X: np.ndarray) -> np.ndarray:
    """With the constants of Dixon and Szegö (1978)."""
    rates = np.array([[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]])
    peaks = np.array(
        [[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]]
    )
    return np.exp(-np.sum(rates * (X[:, None] - peaks / 1e4) ** 2, axis=2)) @ [1, 1.2, 3, 3.2]


def catalysts(X: np.ndarray) -> np.ndarray:
    """A yield by heat and time, whose peak and height depend on the catalyst."""
    kinds, peaks = X[:, 2].astype(int), np.array([[0.3, 0.6], [0.65, 0.4], [0.5, 0.75]])
    squares = np.sum((X[:, :2] - peaks[kinds]) ** 2, axis=1)
    return np.array([70, 90, 78])[kinds] * np.exp(-squares / 0.3)


PROBLEMS = {
    "Branin": Problem(branin, 2, peak=-0.397887, noise=1.0),
    "Hartmann": Problem(hartmann, 3, peak=3.86278, noise=0.05),
    "catalysts": Problem(catalysts, 2, peak=90, noise=1.5, levels=3),
}

# A method gives the next runs; or for a count of 0, its recommendation.


def at_random(problem: Problem, X: np.ndarray, y: np.ndarray, count: int, rng: Generator):
    return problem.random(rng, count) if count else X[[y.argmax()]]


def ours(problem: Problem, X: np.ndarray, y: np.ndarray, count: int, rng: Generator):
    table = pd.DataFrame(X).add_prefix("x")
    limits = dict.fromkeys(table.columns[: problem.numbers], (0, 1))
    table = table.astype(dict.fromkeys(table.columns[problem.numbers :], "category"))
    model = BayesianMLPRegressor(random_state=int(rng.integers(2**31)), n_jobs=1).fit(table, y)
    found = (
        model.suggest(count, limits=limits) if count else model.optimum(limits=limits)[["value"]].T
    )
    return found.to_numpy(float)


def scikit_learn(problem: Problem, X: np.ndarray, y: np.ndarray, count: int, rng: Generator):
    """A Matérn 5/2 kernel with a length for each input, and expected improvement.

    A batch takes each pending run to give its predicted mean.
    """

    def inputs(X: np.ndarray) -> np.ndarray:
        codes = X[:, problem.numbers :] == np.arange(problem.levels) if problem.levels else X[:, :0]
        return np.hstack([X[:, : problem.numbers], codes])

    def best(score: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        points = problem.random(rng, 4000)
        for step in (0.1, 0.03, 0.01):
            points = np.repeat(points[np.argsort(-score(points))[:5]], 100, axis=0)
            moves = (
                step * rng.normal(size=(500, problem.numbers)) * (np.arange(500) % 100 > 0)[:, None]
            )
            points[:, : problem.numbers] = np.clip(points[:, : problem.numbers] + moves, 0, 1)
        return points[[score(points).argmax()]]

    z, lengths = stats.zscore(y), np.full(inputs(X).shape[1], 0.5)
    kernel = ConstantKernel(1, (0.05, 100)) * Matern(lengths, (0.05, 5), nu=2.5)
    model = GaussianProcessRegressor(
        kernel + WhiteKernel(0.01, (1e-5, 0.5)), n_restarts_optimizer=5, random_state=0
    ).fit(inputs(X), z)
    if not count:
        return best(lambda points: model.predict(inputs(points)))
    latent = GaussianProcessRegressor(
        model.kernel_.k1, alpha=model.kernel_.k2.noise_level, optimizer=None
    )

    def improvement(points: np.ndarray) -> np.ndarray:
        mean, sd = latent.predict(inputs(points), return_std=True)
        lead = (mean - latent.predict(latent.X_train_).max()) / (sd + 1e-9)
        return sd * (lead * stats.norm.cdf(lead) + stats.norm.pdf(lead))

    for _ in range(count):
        latent.fit(inputs(X), z)
        X = np.vstack([X, best(improvement)])
        z = np.r_[z, latent.predict(inputs(X[-1:]))]
    return X[-count:]


def botorch(problem: Problem, X: np.ndarray, y: np.ndarray, count: int, rng: Generator):
    """Its default Gaussian process, and qLogNEI."""
    import torch
    from botorch import acquisition, fit_gpytorch_mll, models, optim
    from gpytorch.mlls import ExactMarginalLogLikelihood

    torch.manual_seed(int(rng.integers(2**31)))
    torch.set_num_threads(1)
    inputs, targets, last = torch.tensor(X), torch.tensor(y[:, None]), problem.numbers
    model = (
        models.MixedSingleTaskGP(inputs, targets, [last])
        if problem.levels
        else models.SingleTaskGP(inputs, targets)
    )
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    score = acquisition.PosteriorMean(model)
    if count:
        score = acquisition.qLogNoisyExpectedImprovement(model, inputs)
    ends = [[0.0] * X.shape[1], [1.0] * last + [problem.levels - 1.0] * bool(problem.levels)]
    options = {"bounds": torch.tensor(ends).double(), "q": count or 1}
    options |= {"num_restarts": 8, "raw_samples": 256}
    if not problem.levels:
        return optim.optimize_acqf(score, **options)[0].numpy()
    codes = [{last: float(code)} for code in range(problem.levels)]
    return optim.optimize_acqf_mixed(score, fixed_features_list=codes, **options)[0].numpy()


METHODS = {"random": at_random, "bayesmlp": ours, "scikit-learn": scikit_learn, "BoTorch": botorch}


def installed() -> list[str]:
    return [name for name in METHODS if name != "BoTorch" or find_spec("botorch")]


def regret(case: tuple[str, str, int]) -> float:
    """All methods start from the same runs."""
    warnings.simplefilter("ignore")
    problem, method, rng = PROBLEMS[case[0]], METHODS[case[1]], np.random.default_rng(case[2])
    X = problem.random(rng, FIRST)
    y = rng.normal(problem.function(X), problem.noise)
    for _ in range(BATCHES):
        runs = method(problem, X, y, BATCH, rng)
        X, y = np.vstack([X, runs]), np.r_[y, rng.normal(problem.function(runs), problem.noise)]
    return float(problem.peak - problem.function(method(problem, X, y, 0, rng))[0])
