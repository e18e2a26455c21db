"""The samplers by name, their default lengths, and the rule behind "auto"."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from pymc.sampling.mcmc import assign_step_methods, instantiate_steppers
from pymc.step_methods import STEP_METHODS
from pymc.step_methods.compound import BlockedStep, CompoundStep

from bayesmlp.inference.collapsing import CollapsedMetropolis
from bayesmlp.inference.convergence import MAX_DIVERGING
from bayesmlp.inference.metropolis import JointMetropolis
from bayesmlp.inference.proposals.hamiltonian import Hamiltonian
from bayesmlp.inference.proposals.langevin import Langevin
from bayesmlp.inference.proposals.preconditioned import Preconditioned
from bayesmlp.inference.proposals.random_walk import RandomWalk
from bayesmlp.inference.runs.budget import CHAIN, affords
from bayesmlp.inference.runs.chains import Step
from bayesmlp.inference.runs.nuts import NutsChains
from bayesmlp.inference.runs.optimise import close_fits, maximise, starts, variational
from bayesmlp.inference.runs.problem import SECOND, Lengths, Problem, Result
from bayesmlp.inference.runs.rounds import Plan, run_rounds, run_step
from bayesmlp.inference.slots.step import SlotMetropolis

PATHS = Hamiltonian(target_accept=0.88, path_length=4.0, max_steps=160)
SHORT_PATHS = Hamiltonian(target_accept=0.82, path_length=1.8, max_steps=100)
# Beside the slots' moves a path costs little, so it can take steps that are too small to diverge.
_FINE_PATHS = Hamiltonian(target_accept=0.95, path_length=1.8, max_steps=100)
_LARGE_ROWS = 200
_WALK_ROWS = 500
_MANY_WEIGHTS = 500  # whose products take long enough to repay a second compilation
_MOST_NUMBERS = 5e8


def _large(problem: Problem) -> bool:
    return problem.rows >= _LARGE_ROWS


def _starts(problem: Problem) -> np.ndarray:
    return starts(problem, optimised=_large(problem) and not problem.parameters.nearly_normal)


def _affordable(problem: Problem, seconds: float, least: int) -> float:
    """Evaluations of the log density in so much work, but no fewer than `least`."""
    return max(seconds * SECOND / problem.work, least)


def _metropolis(problem: Problem) -> Result:
    # A random walk needs several times as many proposals as dimensions for one new draw.
    thin = min(problem.parameters.size // 2 + 10, int(_affordable(problem, 3, 3000) / 300))
    plan = Plan("metropolis", tune=300, draws=300, thin=thin, first_round=8, cap=45)
    step = JointMetropolis(proposal=RandomWalk(), model=problem.model)
    # Up to the size of the paper's tables it starts at random, as the paper's does.
    points = starts(problem, optimised=problem.rows > _WALK_ROWS)
    return run_step(problem, step, points, plan)


def _langevin(problem: Problem) -> Result:
    thin = min(50, int(_affordable(problem, 2, 15_000) / 300))
    plan = Plan("langevin", tune=300, draws=300, thin=thin, first_round=5, cap=30)
    step = JointMetropolis(proposal=Langevin(), model=problem.model)
    return run_step(problem, step, _starts(problem), plan)


def _hamiltonian(problem: Problem, proposal: Hamiltonian = PATHS) -> Result:
    # With short paths, a chain needs several times fewer gradients.
    layer, gradients = (
        problem.find_layer(),
        CHAIN // 5 if problem.parameters.nearly_normal else CHAIN,
    )
    observations = problem.rows
    if layer and affords(layer.work(rows=0), gradients):
        step: JointMetropolis = CollapsedMetropolis(
            proposal=proposal, model=problem.model, layer=layer
        )
        problem.remarks.append("The output layer is integrated out, and drawn exactly afterwards.")
        rows = 0 if layer.moving is None else problem.rows
        problem, climb = replace(problem, rows=rows, extra_work=layer.work(rows)), False
    else:
        proposal = replace(proposal, rough_gradient=problem.parameters.size > _MANY_WEIGHTS)
        step = JointMetropolis(proposal=proposal, model=problem.model)
        # Warm-up finds a small table's posterior, unless flexible noise could pass for a good fit.
        climb = problem.rows > 1000 or (_large(problem) and bool(problem.noise_variables))
    del layer
    parameters = problem.parameters
    if parameters.nearly_normal:
        return _short_paths(problem, step, observations)
    if not np.isnan(guessed := parameters.guess[1]).all():
        step.proposal = proposal = replace(
            proposal, scales=_of(step, problem, np.nan_to_num(guessed, nan=0.07))
        )
    paths = int(np.clip(_affordable(problem, 4, 0) / 64, 100, 220))
    plan = Plan("hamiltonian", paths * 4 // 11, paths * 7 // 11, thin=1, first_round=0, cap=8)

    def unsettled(run: Result) -> bool:
        cheap = run.stats["evaluations"].sum(axis=1).mean() <= _affordable(problem, 6, 0)
        return bool(cheap) and _unsettled(run)

    retry = _Retry(unsettled, replace(proposal, target_accept=0.95))
    return _with_retries(problem, step, starts(problem, optimised=climb), plan, [retry])


def _preconditioned(problem: Problem) -> Result:
    """A deep network's chains improve for as long as they run, so they get most of the budget."""
    step = JointMetropolis(proposal=Preconditioned(), model=problem.model)
    # More rows pin the weights more tightly, so a chain takes longer to find a good fit.
    wanted = np.clip(14 * np.sqrt(problem.rows), 240, 360)
    paths = int(np.clip(_affordable(problem, 20, 0) / 80, 150, wanted))
    plan = Plan("preconditioned", paths * 2 // 5, paths * 3 // 5, thin=1, first_round=0, cap=1.2)
    tune = plan.tune if problem.lengths.tune is None else problem.lengths.tune
    return run_step(problem, step, close_fits(problem, step.density, min(20 * tune, 5000)), plan)


def _short_paths(problem: Problem, step: JointMetropolis, observations: int) -> Result:
    """A posterior that is nearly Normal and independent needs little warm-up, and few steps."""
    parameters = problem.parameters
    sizes = parameters.flatten(
        {v.name: np.full(s, np.prod(s)) for v, s in parameters.shapes.items()}
    )
    means, sds = parameters.guess
    means = np.where(np.isnan(means), parameters.flatten(parameters.initial), means)
    sds = np.where(np.isnan(sds), (1 + observations / 4 / sizes) ** -0.5, sds)
    step.proposal = proposal = replace(
        SHORT_PATHS, scales=_of(step, problem, sds), rough_gradient=step.proposal.rough_gradient
    )
    points = [means + sds * rng.standard_normal(len(sds)) for rng in problem.generators(0)]
    plan = Plan("hamiltonian", tune=60, draws=280, thin=1, first_round=0, cap=25)
    # A slow run has some direction far wider than its scale, as where classes separate.
    longer = replace(proposal, path_length=3 * proposal.path_length)
    retries = [_Retry(_slow, longer), _Retry(_unsettled, replace(longer, target_accept=0.95))]
    return _with_retries(problem, step, np.array(points), plan, retries)


def _of(step: JointMetropolis, problem: Problem, values: np.ndarray) -> np.ndarray:
    """The elements of a vector that the step moves."""
    named = problem.parameters.split(values)
    return np.concatenate([named[name].ravel() for name in step.var_names])


class _Retry(NamedTuple):
    """When a run `fails`, another with this proposal or with a warm-up so many times as long."""

    fails: Callable[[Result], bool]
    proposal: Hamiltonian | None = None
    warm_up: int = 1


def _with_retries(
    problem: Problem, step: Step, points: np.ndarray, plan: Plan, retries: list[_Retry]
) -> Result:
    """A run that fails counts as burn-in for the next, unless the user has set the lengths."""
    if problem.earlier or problem.lengths != Lengths(problem.lengths.chains) or not retries:
        return run_step(problem, step, points, plan)
    retry, *later = retries
    first = run_step(problem, step, points, plan._replace(gives_up=retry.fails))
    if first.convergence.interrupted or not retry.fails(first):
        return first
    if retry.proposal:
        step.proposal = retry.proposal
    again, plan = (
        replace(problem, seed=problem.seed + 1),
        plan._replace(tune=retry.warm_up * plan.tune),
    )
    try:
        return _with_retries(again, step, first.q[:, -1], plan, later)
    except KeyboardInterrupt:
        return first._replace(convergence=replace(first.convergence, interrupted=True))


def _slow(result: Result) -> bool:
    run = result.convergence
    return run.min_ess < 0.15 * run.chains * run.draws * run.thin or _unsettled(result)


def _unsettled(result: Result) -> bool:
    run = result.convergence
    proposals = run.chains * run.draws * run.thin
    return run.max_rhat > 1.15 or run.divergences > MAX_DIVERGING * proposals


def _nuts(problem: Problem) -> Result:
    paths, lengths = min(600, int(_affordable(problem, 3.2, 40_000) / 170)), problem.lengths
    plan = Plan("nuts", paths * 4 // 10, paths * 6 // 10, thin=1, first_round=2, cap=20)
    tune = plan.tune if lengths.tune is None else lengths.tune
    chains = NutsChains(problem, _starts(problem), tune, lengths.thin or 1)
    return run_rounds(problem, chains, plan)


def _slots(problem: Problem) -> Result:
    """Variables that the slots' step leaves alone, such as cutpoints, get Hamiltonian paths."""
    model, parameters = problem.model, problem.parameters
    slots = SlotMetropolis(model=model, layout=problem.slots)
    cells = slots.target.outputs * slots.target.design.table.size
    cells *= 1 + np.sum(slots.target.design.kinds >= 0) / 8  # each group is one more column in
    slots.sweeps = int(np.clip(2e7 // cells, 2, slots.sweeps))  # extensions make up any lack
    step: Step = slots
    if others := [variable for variable in model.value_vars if variable not in slots.vars]:
        step = CompoundStep([slots, JointMetropolis(others, proposal=_FINE_PATHS, model=model)])
    # The average move has half a product with the table, in single precision.
    work = cells + slots.target.outputs * 1e-5 * SECOND
    points = np.array([parameters.scattered(rng) for rng in problem.generators(0)])
    cap = 1.5e6 * work / SECOND
    plan = Plan("slots", tune=70, draws=300, thin=1, first_round=0, cap=cap)
    problem = replace(problem, extra_work=work)
    # Some chains may find the strong columns late, as where two of them hide each other.
    return _with_retries(problem, step, points, plan, [_Retry(_unsettled, warm_up=4)])


def _own_step(problem: Problem, make: Callable[[], Any]) -> Result:
    model = problem.model
    with model:
        made = make()
        steps = list(made) if isinstance(made, list | tuple) else [made]
        if not steps or not all(isinstance(step, BlockedStep | CompoundStep) for step in steps):
            raise ValueError(f"The sampler returned {made!r}, which is not a PyMC step method.")
        # As in pm.sample, PyMC picks steps for any variables that these leave out.
        step = instantiate_steppers(model, *assign_step_methods(model, steps, STEP_METHODS))
    step = CompoundStep(step) if isinstance(step, list) else step
    name = getattr(make, "__name__", "")
    name = name if name.isidentifier() else type(step).__name__
    plan = Plan(name, tune=500, draws=500, thin=getattr(step, "thin", 1), first_round=5, cap=30)
    return run_step(problem, step, _starts(problem), plan)


SAMPLERS: dict[str, Callable[[Problem], Result]] = {
    "metropolis": _metropolis,
    "langevin": _langevin,
    "hamiltonian": _hamiltonian,
    "preconditioned": _preconditioned,
    "nuts": _nuts,
    "advi": variational,
    "map": maximise,
}


def check_sampler(sampler: Any) -> None:
    """Refuse what is neither a sampler's name nor a callable."""
    if not callable(sampler) and not (isinstance(sampler, str) and sampler in ("auto", *SAMPLERS)):
        raise ValueError(
            f"sampler={sampler!r} is unknown. Use one of 'auto', {', '.join(map(repr, SAMPLERS))}, "
            "or a callable that returns a PyMC step method, such as pm.Metropolis."
        )


def sample(problem: Problem, sampler: str | Callable[[], Any]) -> tuple[Result, str]:
    """Run a sampler. Also returns the reason for it, which matters under "auto"."""
    check_sampler(sampler)
    lengths = problem.lengths
    if (numbers := lengths.chains * (lengths.draws or 1) * problem.parameters.size) > _MOST_NUMBERS:
        raise ValueError(
            f"So many draws would take {8e-9 * numbers:.0f} GB. Lower draws, and raise thin."
        )
    if callable(sampler):
        return _own_step(problem, sampler), "as asked"
    if problem.slots:
        if sampler != "auto":
            raise ValueError(
                f"sampler={sampler!r} cannot move the slots of prior='sparse'. Leave it out, or "
                "set prior='normal'."
            )
        return _slots(problem), "by SlotMetropolis, in which a slot can jump to any column"
    if sampler != "auto":
        return SAMPLERS[sampler](problem), "as asked"
    name, reason = choose_sampler(problem)
    if name == "advi" and (lengths.tune is not None or lengths.thin):
        # They were meant for chains: as an optimiser's steps they would be far too few.
        problem = replace(problem, lengths=replace(lengths, tune=None, thin=None))
        reason += "; tune and thin do not apply"
    if name == "hamiltonian" and lengths.thin and lengths.thin > 2:
        # A large `thin` is meant for cheap proposals, so they share the steps of two paths.
        steps = max(3, 2 * PATHS.max_steps // lengths.thin)
        return _hamiltonian(problem, replace(PATHS, max_steps=steps)), reason
    return SAMPLERS[name](problem), reason


def choose_sampler(problem: Problem) -> tuple[str, str]:
    """The rule behind "auto": a sampler, and the reason for it."""
    if problem.hidden_layers > 1 and affords(problem.work, CHAIN // 2):
        return "preconditioned", "the fastest proposal for several hidden layers"
    if problem.parameters.nearly_normal or affords(problem.work, CHAIN):
        return "hamiltonian", "the fastest proposal; the paper's is sampler='metropolis'"
    return "advi", "since MCMC on so large a model would take too long"
