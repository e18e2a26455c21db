"""The samplers by name, their default lengths, and the rule behind "auto"."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from pymc.sampling.mcmc import assign_step_methods, instantiate_steppers
from pymc.step_methods import STEP_METHODS
from pymc.step_methods.compound import BlockedStep, CompoundStep

from bayesmlp.inference.collapsing import CollapsedMetropolis
from bayesmlp.inference.convergence import MAX_DIVERGING, Convergence
from bayesmlp.inference.metropolis import JointMetropolis
from bayesmlp.inference.proposals.hamiltonian import Hamiltonian
from bayesmlp.inference.proposals.langevin import Langevin
from bayesmlp.inference.proposals.random_walk import RandomWalk
from bayesmlp.inference.runs.budget import CHAIN, affords
from bayesmlp.inference.runs.chains import Step
from bayesmlp.inference.runs.nuts import NutsChains
from bayesmlp.inference.runs.optimise import maximise, starts, variational
from bayesmlp.inference.runs.problem import SECOND, Lengths, Problem, Result
from bayesmlp.inference.runs.rounds import Plan, run_rounds, run_step
from bayesmlp.inference.slots.step import SlotMetropolis
from bayesmlp.inference.slots.target import layout_of

PATHS = Hamiltonian(target_accept=0.88, path_length=4.0, max_steps=160)
SHORT_PATHS = Hamiltonian(target_accept=0.82, path_length=1.8, max_steps=100)
# Beside the slots' moves a path costs little, so it can take steps that are too small to diverge.
_FINE_PATHS = Hamiltonian(target_accept=0.95, path_length=1.8, max_steps=100)
_LARGE_ROWS = 200
_WALK_ROWS = 500
_MOST_NUMBERS = 5e8


def _large(problem: Problem) -> bool:
    return problem.rows >= _LARGE_ROWS


def _starts(problem: Problem) -> np.ndarray:
    return starts(problem, optimised=_large(problem))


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
    layer, gradients = problem.find_layer(), CHAIN // 5 if problem.precisions else CHAIN
    observations = problem.rows
    if layer and affords(layer.work(rows=0), gradients):
        step: JointMetropolis = CollapsedMetropolis(
            proposal=proposal, model=problem.model, layer=layer
        )
        problem.remarks.append("The output layer is integrated out, and drawn exactly afterwards.")
        rows = 0 if layer.moving is None else problem.rows
        problem, climb = replace(problem, rows=rows, extra_work=layer.work(rows)), False
    else:
        step = JointMetropolis(proposal=proposal, model=problem.model)
        # Warm-up finds a small table's posterior, unless flexible noise could pass for a good fit.
        climb = problem.rows > 1000 or (_large(problem) and bool(problem.noise_variables))
    del layer
    if problem.precisions:
        return _short_paths(problem, step, observations)
    paths = int(np.clip(_affordable(problem, 4, 0) / 64, 100, 220))
    plan = Plan("hamiltonian", paths * 4 // 11, paths * 7 // 11, thin=1, first_round=0, cap=8)
    first = plan._replace(gives_up=_unsettled) if _left_free(problem) else plan
    result = run_step(problem, step, starts(problem, optimised=climb), first)
    cheap = result.stats["evaluations"].sum(axis=1).mean() <= _affordable(problem, 6, 0)
    if not (_left_free(problem) and cheap and _unsettled(result.convergence)):
        return result
    step.proposal = replace(proposal, target_accept=0.95)
    return _again(problem, step, result, plan)


def _short_paths(problem: Problem, step: JointMetropolis, observations: int) -> Result:
    """A posterior that is nearly Normal and independent needs little warm-up, and few steps."""
    parameters, sds = problem.parameters, {}
    for variable, shape in parameters.shapes.items():
        precision = problem.precisions.get(variable.name, 1 + observations / 4 / np.prod(shape))
        sds[variable.name] = np.broadcast_to(np.transpose(precision**-0.5), shape[::-1]).T
    scales = np.concatenate([sds[name].ravel() for name in step.var_names])
    step.proposal = proposal = replace(SHORT_PATHS, scales=scales)
    centre, spread = parameters.flatten(parameters.initial), parameters.flatten(sds)
    points = [centre + spread * rng.standard_normal(len(spread)) for rng in problem.generators(0)]
    plan = Plan("hamiltonian", tune=60, draws=280, thin=1, first_round=0, cap=25)
    first = plan._replace(gives_up=_slow) if _left_free(problem) else plan
    result = run_step(problem, step, np.array(points), first)
    if not (_left_free(problem) and _slow(result.convergence)):
        return result
    # Some direction is far wider than its scale, as where classes separate.
    step.proposal = longer = replace(proposal, path_length=3 * proposal.path_length)
    result = _again(problem, step, result, plan._replace(gives_up=_unsettled))
    if not _unsettled(result.convergence):
        return result
    step.proposal = replace(longer, target_accept=0.95)
    return _again(problem, step, result, plan)


def _slow(run: Convergence) -> bool:
    return run.min_ess < 0.15 * run.chains * run.draws * run.thin or _unsettled(run)


def _left_free(problem: Problem) -> bool:
    """Whether this is a new run whose lengths the user has left open."""
    return problem.lengths == Lengths(problem.lengths.chains) and not problem.earlier


def _again(problem: Problem, step: Step, first: Result, plan: Plan) -> Result:
    """Count the first run as burn-in, and tune the chains anew."""
    if first.convergence.interrupted:
        return first
    try:
        return run_step(replace(problem, seed=problem.seed + 1), step, first.q[:, -1], plan)
    except KeyboardInterrupt:
        return first._replace(convergence=replace(first.convergence, interrupted=True))


def _unsettled(run: Convergence) -> bool:
    return (
        run.max_rhat > 1.15 or run.divergences > MAX_DIVERGING * run.chains * run.draws * run.thin
    )


def _nuts(problem: Problem) -> Result:
    paths, lengths = min(600, int(_affordable(problem, 3.2, 40_000) / 170)), problem.lengths
    plan = Plan("nuts", paths * 4 // 10, paths * 6 // 10, thin=1, first_round=2, cap=20)
    tune = plan.tune if lengths.tune is None else lengths.tune
    chains = NutsChains(problem, _starts(problem), tune, lengths.thin or 1)
    return run_rounds(problem, chains, plan)


def _slots(problem: Problem) -> Result:
    """Variables that the slots' step leaves alone, such as cutpoints, get Hamiltonian paths."""
    model, parameters = problem.model, problem.parameters
    slots = SlotMetropolis(model=model)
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
    first = plan._replace(gives_up=_unsettled) if _left_free(problem) else plan
    result = run_step(problem, step, points, first)
    if not (_left_free(problem) and _unsettled(result.convergence)):
        return result
    # Some chains found the strong columns late, as where two of them hide each other.
    return _again(problem, step, result, plan._replace(tune=4 * plan.tune))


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
    if layout_of(problem.model):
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
    if problem.precisions or affords(problem.work, CHAIN):
        return "hamiltonian", "the fastest proposal; the paper's is sampler='metropolis'"
    return "advi", "since MCMC on so large a model would take too long"
