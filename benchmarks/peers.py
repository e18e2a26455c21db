"""ESS for each CPU second, in one process, beside other samplers of the same posterior."""

import time
from collections.abc import Callable
from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from sklearn.datasets import load_diabetes

from bayesmlp.evaluation.datasets import load_dataset, split_rows
from bayesmlp.families.regression import Regression
from bayesmlp.features import TableEncoder
from bayesmlp.fit.monitoring import Monitor
from bayesmlp.fit.noise import Noise
from bayesmlp.inference import Hamiltonian, JointMetropolis, Langevin, RandomWalk
from bayesmlp.inference.collapsing import CollapsedMetropolis
from bayesmlp.inference.convergence import MAX_RHAT, diagnose
from bayesmlp.inference.parameters import Parameters
from bayesmlp.inference.runs.chains import Chains
from bayesmlp.inference.runs.optimise import starts
from bayesmlp.inference.runs.problem import Problem
from bayesmlp.inference.runs.samplers import PATHS
from bayesmlp.models.reductions.output_layer import output_layer
from bayesmlp.specification.blueprint import Blueprint
from bayesmlp.specification.choosing import draw_up
from bayesmlp.specification.request import Request

OPTIONS = {"hidden_layer_sizes": (16,), "prior_scale": 1.0, "noise_prior": (2.0, 0.2)}
CHAINS, TUNE = 4, 300

# Compiles for a model, and returns a function of (draws, seed) that gives draws and CPU seconds.
Sampler = Callable[[pm.Model], Callable[[int, int], tuple[xr.Dataset, float]]]


@cache
def problem(name: str) -> tuple[Blueprint, Monitor]:
    """ "diabetes", "riboflavin, reduced" or "riboflavin, unreduced"; or a table of the suite."""
    if name == "diabetes":
        X, y = load_diabetes(return_X_y=True)
    elif "riboflavin" in name:
        X, y = load_dataset("riboflavin")
        train = split_rows("riboflavin", len(y), 0)[0]
        X, y = X.to_numpy()[train], y.to_numpy()[train]
    else:
        from benchmarks.tables import SUITE, table

        X, y = table(SUITE[name])
    options = OPTIONS if name.startswith(("diabetes", "riboflavin")) else {}
    blueprint = draw_up(Request(X, y, None, None, options, TableEncoder(), Regression))
    if "unreduced" not in name:
        blueprint.reduce()
    parameters = Parameters(blueprint.sampled.model)
    point = parameters.posterior(parameters.scattered(np.random.default_rng(0))[None, None])
    return blueprint, Monitor(blueprint, Noise.find(blueprint, point))


def under_pm_sample(make_step: Callable[[], object], tune: int = TUNE) -> Sampler:
    def compile_for(model: pm.Model) -> Callable:
        with model:
            step = make_step()
        parameters = Parameters(model)

        def run(draws: int, seed: int, tune: int = tune) -> tuple[xr.Dataset, float]:
            rng, clock = np.random.default_rng(seed), []
            starts = [parameters.split(parameters.scattered(rng)) for _ in range(CHAINS)]
            idata = pm.sample(
                **{"draws": draws, "tune": tune, "chains": CHAINS, "cores": 1, "quiet": True},
                **{"step": step, "model": model, "initvals": starts, "random_seed": seed},
                compute_convergence_checks=False,
                callback=lambda **_: clock.append(time.process_time()),
            )
            # From the first step to the last: pm.sample compiles its starting points before.
            return idata.posterior.to_dataset(), clock[-1] - clock[0]

        run(1, 0, tune=0)
        return run

    return compile_for


def default_sampler(model: pm.Model) -> Callable:
    """The step that an estimator would take, run as it would run it."""
    step = CollapsedMetropolis(model=model, layer=output_layer(model), proposal=PATHS)

    def run(draws: int, seed: int) -> tuple[xr.Dataset, float]:
        found = Problem(model, 1, lambda draws: draws, seed=seed, n_jobs=1)
        chains = Chains(found, step, starts(found, optimised=False), thin=1)
        began = time.process_time()
        chains.warm_up(80)
        chains.extend(draws, "")
        seconds = time.process_time() - began
        return found.parameters.posterior(chains.kept.q), seconds

    run(1, 0)
    return run


def nutpie_sampler(model: pm.Model) -> Callable:
    import nutpie

    compiled = nutpie.compile_pymc_model(model)

    def run(draws: int, seed: int) -> tuple[xr.Dataset, float]:
        began = time.process_time()
        trace = nutpie.sample(
            compiled,
            **{"draws": draws, "tune": TUNE, "chains": CHAINS, "cores": 1, "seed": seed},
            save_warmup=False,
            progress_bar=False,
        )
        return trace.posterior.to_dataset(), time.process_time() - began

    return run


def numpyro_sampler(model: pm.Model) -> Callable:
    import jax
    from numpyro.infer.hmc import hmc
    from pymc.sampling.jax import get_jaxified_logp

    parameters = Parameters(model)
    start_kernel, step_kernel = hmc(get_jaxified_logp(model, negative_logp=False), algo="NUTS")
    step = jax.jit(step_kernel)

    def start(rng: np.random.Generator) -> object:
        point = list(parameters.split(parameters.scattered(rng)).values())
        return start_kernel(point, TUNE, rng_key=jax.random.key(rng.integers(2**31)))

    def run(draws: int, seed: int) -> tuple[xr.Dataset, float]:
        rng, q = np.random.default_rng(seed), np.empty((CHAINS, draws, parameters.size))
        states = [start(rng) for _ in range(CHAINS)]
        began = time.process_time()
        for chain, state in enumerate(states):
            for i in range(-TUNE, draws):
                state = step(state)
                q[chain, max(i, 0)] = np.concatenate([np.ravel(z) for z in state.z])
        seconds = time.process_time() - began
        return parameters.posterior(q), seconds

    jax.block_until_ready(step(step(start(np.random.default_rng(0)))))
    return run


def ours(proposal: object, thin: int, tune: int = TUNE) -> Sampler:
    return under_pm_sample(lambda: JointMetropolis(proposal=proposal, thin=thin), tune)


SAMPLERS: dict[str, Sampler] = {
    "random walk": ours(RandomWalk(), 1000, tune=100),
    "Langevin": ours(Langevin(), 100, tune=100),
    "Hamiltonian": ours(Hamiltonian(), 2, tune=TUNE // 2),
    "default": default_sampler,
    "nutpie": nutpie_sampler,
    "PyMC NUTS": under_pm_sample(pm.NUTS),
    "NumPyro": numpyro_sampler,
}


def measure(table: str, sampler: str, seeds: int, most_draws: int) -> dict:
    """Medians over seeds. The draws double until R-hat passes, or up to `most_draws`."""
    blueprint, monitor = problem(table)
    began = time.perf_counter()
    run = SAMPLERS[sampler](blueprint.sampled.model)
    compiling, found, draws = time.perf_counter() - began, [], min(1000, most_draws)
    while len(found) < seeds:
        began = time.perf_counter()
        posterior, seconds = run(draws, len(found))
        wall = compiling + time.perf_counter() - began
        judged = diagnose(monitor(posterior))
        if judged["max_rhat"] > MAX_RHAT and draws < most_draws:
            draws *= 2
            continue
        found.append({"ESS/CPU s": judged["min_ess"] / seconds, "wall s": wall} | judged)
    runs = pd.DataFrame(found)
    return {
        **runs[["ESS/CPU s", "wall s", "draws"]].median(),
        "compile s": compiling,
        "worst R-hat": runs["max_rhat"].max(),
        "seeds": seeds,
    }


def stock_metropolis() -> dict:
    """One draw is all that there is time for."""
    model = problem("riboflavin, unreduced")[0].sampled.model
    step, point = pm.Metropolis(model=model), model.initial_point()
    for method in step.methods:
        size = len(method.proposal_dist.s)
        method.delta_logp(np.zeros(size), np.zeros(size))  # compiles
    began = time.process_time()
    step.step(point)
    return {"CPU s for one draw": time.process_time() - began}
