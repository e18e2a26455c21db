"""The rounds of a run: burn in, choose the thinning, and extend until the chains converge."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesmlp.inference.convergence import (
    MAX_RHAT,
    MIN_ESS,
    Convergence,
    acf_lag,
    as_columns,
    diagnose,
)
from bayesmlp.inference.metropolis import JointMetropolis
from bayesmlp.inference.runs.chains import Chains, Draws, Step
from bayesmlp.inference.runs.nuts import NutsChains
from bayesmlp.inference.runs.problem import SECOND, STEP_WORK, Problem, Result

_SETTLED_ACF = 0.35  # draws need not be independent, only worth their memory


class Plan(NamedTuple):
    """A sampler's own choice of lengths. Budgets are a chain's work, in `SECOND`s."""

    name: str
    tune: int
    draws: int
    thin: int
    """In warm-up; the ACF then raises it, as far as `first_round` allows."""
    first_round: float
    cap: float
    """For all the kept draws."""
    gives_up: Callable[[Result], bool] = lambda _: False
    """Whether a run that has come to this should end."""


def run_step(problem: Problem, step: Step, starts: np.ndarray, plan: Plan) -> Result:
    """Sample with a PyMC step method, from burn-in to the verdict."""
    lengths = problem.lengths
    if earlier := problem.earlier:
        chains = Chains(problem, step, earlier.q[:, -1], earlier.convergence.thin)
        if earlier.tuning and isinstance(step, JointMetropolis):
            chains.retune(earlier.tuning)
        else:
            chains.warm_up(plan.tune)
        chains.kept = Draws(earlier.q, earlier.stats)
        return run_rounds(problem, chains, plan._replace(draws=earlier.q.shape[1]))
    chains = Chains(problem, step, starts, lengths.thin or plan.thin)
    warm_up = chains.warm_up(plan.tune if lengths.tune is None else lengths.tune)
    if lengths.thin is None and plan.first_round and warm_up is not None and len(warm_up) >= 40:
        # By the last part of warm-up, the chains have forgotten their starts.
        settled = slice(len(warm_up) * 6 // 10, None)
        columns = as_columns(problem.monitored(warm_up.q[:, settled]))
        lag = acf_lag(columns, _SETTLED_ACF) if columns.size else 1
        per_step = chains.work * warm_up.stats["evaluations"][:, settled].mean()
        affordable = max(1, int(plan.first_round * SECOND / (plan.draws * per_step)))
        chains.thin *= min(lag, affordable)
    del warm_up
    return run_rounds(problem, chains, plan)


def run_rounds(problem: Problem, chains: Chains | NutsChains, plan: Plan) -> Result:
    """Draw, judge and extend. An interrupt ends the run, with the draws that it has."""
    lengths, most = problem.lengths, problem.most_draws
    try:
        chains.extend(lengths.draws or min(plan.draws, most), "Sampling")
        while True:
            kept, verdict = _judge(problem, chains, plan)
            result = Result(kept.q, kept.stats, verdict, chains.tuning)
            ends = lengths.draws or plan.gives_up(result)
            more = 0 if ends else _extension(verdict, kept, chains, plan.cap)
            if lengths.thin is None and more and len(kept) + more > min(most, 1000):
                # Thin further instead of storing more, so that memory stays bounded.
                chains.kept, chains.thin, more = kept.every(2), 2 * chains.thin, -(-more // 2)
            elif not more or len(kept) >= most:
                return result
            chains.extend(
                more, f"R-hat {verdict.max_rhat:.3f}, ESS {verdict.min_ess:.0f}: extending"
            )
    except KeyboardInterrupt:
        if chains.kept is None:
            raise
        kept, verdict = _judge(problem, chains, plan)
        return Result(kept.q, kept.stats, replace(verdict, interrupted=True), chains.tuning)


def _judge(problem: Problem, chains: Chains | NutsChains, plan: Plan) -> tuple[Draws, Convergence]:
    kept = chains.kept
    assert kept is not None
    found = diagnose(problem.monitored(kept.q))
    if not (problem.hidden_layers or problem.model.discrete_value_vars):
        found["separate_modes"] = False  # such chains are apart only because they move slowly
    return kept, Convergence(
        sampler=plan.name,
        thin=chains.thin,
        acceptance=float(kept.stats["accepted"].mean()),
        divergences=int(kept.stats["divergences"].sum()),
        **found,
    )


def _extension(verdict: Convergence, kept: Draws, chains: Chains | NutsChains, cap: float) -> int:
    """How many draws to add to each chain: 0 when they suffice, or when the cap rules it out."""
    # ESS grows, and R-hat² − 1 shrinks, in proportion to the length. One chain has no R-hat.
    by_rhat = (verdict.max_rhat**2 - 1) / (MAX_RHAT**2 - 1) if verdict.chains > 1 else 0
    needed = max(MIN_ESS / verdict.min_ess, by_rhat)
    spent = chains.work * kept.stats["evaluations"].sum(axis=1).mean() + STEP_WORK * len(kept)
    affordable = cap * SECOND / spent
    if not 1 < needed < 2.5 * affordable or affordable < 1.1:
        return 0
    growth = min(max(1.1 * needed, chains.least_growth), 2, affordable)
    return int(np.ceil(len(kept) * (growth - 1)))
