"""Optimisers: starts for chains, the MAP estimate, and mean-field variational Bayes.

Adam is Kingma and Ba's (2015), and ADVI is Kucukelbir and others' (2017).
"""

from collections.abc import Callable, Iterator

import numpy as np
import scipy

from bayesmlp.inference.convergence import Convergence
from bayesmlp.inference.density import LogDensity
from bayesmlp.inference.runs.problem import SECOND, Problem, Result
from bayesmlp.inference.runs.workers import interrupt_held

_BATCH_ROWS = 256
_FULL_BATCH_ROWS = 2000
_RATE = 0.02  # in prior sds

Gradient = Callable[[np.ndarray], np.ndarray]
Run = Callable[[np.ndarray, np.random.Generator], np.ndarray]


def _adam(gradient: Gradient, start: np.ndarray, scale: np.ndarray, steps: int) -> np.ndarray:
    """Climb from `start`, at a rate that falls to zero along a half cosine."""
    x, mean, square = start.copy(), np.zeros_like(start), np.zeros_like(start)
    with interrupt_held() as interrupted:
        for t in range(1, steps + 1):
            slope = gradient(x)
            if interrupted():
                break
            if not np.isfinite(slope @ slope):
                x += 0.1 * (start - x)  # out of bounds: retreat
                continue
            mean += 0.1 * (slope - mean)
            square += 0.01 * (slope * slope - square)
            rate = _RATE * np.cos(0.5 * np.pi * t / steps) ** 2 * min(1, t / 50)
            x += rate * np.sqrt(1 - 0.99**t) / (1 - 0.9**t) * scale * mean / np.sqrt(square + 1e-30)
    return x


class _Objective:
    """The log density's gradient: on a tall table, an unbiased estimate from a minibatch."""

    def __init__(self, problem: Problem, *, jacobian: bool) -> None:
        shapes = problem.parameters.shapes
        self.density = LogDensity(problem.model, shapes, gradient=True, jacobian=jacobian)
        self.batched = self.density.separable and problem.rows > _FULL_BATCH_ROWS
        self.work = problem.work_on(_BATCH_ROWS) if self.batched else problem.work
        if self.batched:
            order = np.random.default_rng(problem.seed).permutation(problem.rows)
            self.density.use_blocks(problem.rows // _BATCH_ROWS, order)

    def gradient(self, rng: np.random.Generator) -> Gradient:
        density = self.density
        if not self.batched:
            return lambda q: density(q)[1:]

        def epochs() -> Iterator[int]:
            while True:
                yield from rng.permutation(count)

        batches, count = epochs(), len(density.blocks)
        return lambda q: count * density(q, [next(batches)])[1:]

    def steps(self, seconds: float, least: int, most: int) -> int:
        return int(np.clip(seconds * SECOND / self.work, least, most))


def _each_chain(problem: Problem, label: str, run: Run) -> np.ndarray:
    problem.progress.phase(label, problem.lengths.chains)
    results = []
    for rng in problem.generators(purpose=0):
        results.append(run(problem.parameters.scattered(rng), rng))
        problem.progress.advance()
    return np.array(results)


def _checked_chains(problem: Problem, objective: _Objective, label: str, run: Run) -> np.ndarray:
    """Each chain's draws, with the density checked at all starts and at each chain's last draw."""
    for rng in problem.generators(purpose=0):
        objective.density.check(problem.parameters.scattered(rng), starting=True)
    q = _each_chain(problem, label, run)
    for draws in q:
        objective.density.check(draws[-1])
    return q


def starts(problem: Problem, *, optimised: bool) -> np.ndarray:
    """A different start for each chain, (chains, size): random, or an Adam run from there."""
    if problem.earlier or not optimised:
        return _each_chain(problem, "Starting", lambda start, rng: start)
    objective, parameters = _Objective(problem, jacobian=True), problem.parameters
    steps = objective.steps(0.3, 1500, 5000)
    early = parameters.flatten(
        {
            v.name: np.full(shape, v.name not in problem.noise_variables)
            for v, shape in parameters.shapes.items()
        }
    )
    centre = parameters.flatten(parameters.initial)

    def climb(q: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        objective.density.check(q, starting=True)
        gradient = objective.gradient(rng)
        # Held at a random value, a noise model would write some rows off before they are fitted.
        q = np.where(early, q, centre + 0.1 * (q - centre))
        q = _adam(gradient, q, parameters.spread * early, steps)
        return (
            _adam(gradient, q, parameters.spread * (1 - early), 500)
            if problem.noise_variables
            else q
        )

    return _each_chain(problem, "Finding starts", climb)


def close_fits(problem: Problem, density: LogDensity, steps: int) -> np.ndarray:
    """A start for each chain that fits the rows too closely, from which warm-up lets go.

    From a loose fit, a chain takes a weak signal for noise, and shrinks the scale that would let it
    in. So the optimiser moves no scale, and fits the weights as if there were little noise.
    """
    if problem.earlier:
        return starts(problem, optimised=False)
    parameters = problem.parameters
    marks = {
        v.name: np.full(shape, parameters.transformed(v) or v.name in problem.noise_variables)
        for v, shape in parameters.shapes.items()
    }
    is_held = parameters.flatten(marks) > 0
    centre = parameters.flatten(parameters.initial | problem.close_fit())

    def gradient(q: np.ndarray) -> np.ndarray:
        return (density.rough or density)(q)[1:]

    def climb(q: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return _adam(gradient, np.where(is_held, centre, q), parameters.spread * ~is_held, steps)

    return _each_chain(problem, "Finding starts", climb)


def _steps(problem: Problem, objective: _Objective) -> int:
    """`tune` counts an optimiser's steps."""
    if problem.lengths.tune is not None:
        return problem.lengths.tune
    return objective.steps(5, 2000, max(5000, min(problem.rows // 3, 60_000)))


def maximise(problem: Problem) -> Result:
    """One maximum of log likelihood + log prior for each chain."""
    objective, spread = _Objective(problem, jacobian=False), problem.parameters.spread
    steps = _steps(problem, objective)

    def negated(q: np.ndarray) -> tuple[float, np.ndarray]:
        with interrupt_held():
            value = -objective.density(q)
        return value[0], value[1:]

    def run(start: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        q = _adam(objective.gradient(rng), start, spread, steps)
        if objective.batched:
            return q
        options = {"maxfun": min(200, steps), "ftol": 1e-13}
        polished = scipy.optimize.minimize(negated, q, jac=True, method="L-BFGS-B", options=options)
        return polished.x if polished.fun < negated(q)[0] else q

    q = _checked_chains(problem, objective, "Optimising", lambda *start: run(*start)[None])
    return Result(q, {}, Convergence("map", len(q), 1, approximate=True))


def variational(problem: Problem) -> Result:
    """For each chain, draws from its own fit of independent Normals to the posterior."""
    objective, spread = _Objective(problem, jacobian=True), problem.parameters.spread
    steps, size = _steps(problem, objective), len(spread)
    draws = problem.lengths.draws or min(250, problem.most_draws)

    def run(start: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        gradient = objective.gradient(rng)

        def elbo_gradient(x: np.ndarray) -> np.ndarray:
            noise = np.exp(x[size:]) * rng.standard_normal(size)
            slope = gradient(x[:size] + noise)
            return np.concatenate([slope, slope * noise + 1])

        # Narrow at first, so that the means find the signal before the noise drowns it.
        x = np.concatenate([start, np.log(0.01 * spread)])
        x = _adam(elbo_gradient, x, np.concatenate([spread, np.full(size, 0.5)]), steps)
        return x[:size] + np.exp(x[size:]) * rng.standard_normal((draws, size))

    q = _checked_chains(problem, objective, "Fitting the approximation", run)
    return Result(q, {}, Convergence("advi", len(q), draws, approximate=True))
