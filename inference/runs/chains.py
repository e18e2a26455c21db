"""Chains of any PyMC step method, which can be stopped, inspected and continued.

`pm.sample` cannot continue a run: tuning does not come back from its workers. Here each chain
carries its step's state, and advances in short slices, so that the draws are the same for any
number of workers, and Ctrl-C loses one slice at most.
"""

from dataclasses import dataclass, replace

import numpy as np
from pymc.step_methods.arraystep import PopulationArrayStepShared
from pymc.step_methods.compound import BlockedStep, CompoundStep, StepMethodState, flatten_steps

from bayesmlp.inference.metropolis import JointMetropolis
from bayesmlp.inference.runs.problem import SECOND, STEP_WORK, Problem
from bayesmlp.inference.runs.workers import Workers, interrupt_held, worker_count
from bayesmlp.inference.slots.step import SlotMetropolis

type Step = BlockedStep | CompoundStep

_PYTHON_CALL = 2e-5 * SECOND  # what a step method written in Python adds to an evaluation


@dataclass
class Draws:
    """Kept steps: q is (chain, draw, size), and each statistic (chain, draw)."""

    q: np.ndarray
    stats: dict[str, np.ndarray]

    def __len__(self) -> int:
        return self.q.shape[1]

    @classmethod
    def join(cls, parts: list["Draws"], axis: int) -> "Draws":
        """Put side by side as chains (axis 0), or end to end as draws (axis 1)."""
        stats = {key: np.concatenate([p.stats[key] for p in parts], axis) for key in parts[0].stats}
        return cls(np.concatenate([part.q for part in parts], axis), stats)

    def every(self, k: int) -> "Draws":
        """Every k-th step, with the statistics of all k: rates averaged, and counts summed."""
        whole = len(self) - len(self) % k
        stats = {}
        for key, stat in self.stats.items():
            runs = stat[:, :whole].reshape(len(stat), -1, k)
            if key == "energy":
                stats[key] = runs[..., -1]
            else:
                stats[key] = runs.mean(-1) if key == "accepted" else runs.sum(-1)
        return Draws(self.q[:, k - 1 :: k].copy(), stats)


@dataclass(frozen=True)
class _Chain:
    point: dict[str, np.ndarray]
    state: StepMethodState
    steps: int = 0
    thin: int = 1
    tuning: bool = True
    settles: bool = False


def _advance(step: Step, chain: _Chain) -> tuple[_Chain, Draws]:
    """Take `chain.steps` kept steps."""
    step.sampling_state = chain.state
    if chain.settles:  # once, as in pm.sample: some steps then drop their history
        step.stop_tuning()
    if not chain.tuning:
        for method in flatten_steps(step):
            method.tune = False
    repeats = chain.thin
    if isinstance(step, JointMetropolis):
        step.thin, repeats = chain.thin, 1
    kept: list[np.ndarray] = []
    point, stats, energies = chain.point, [], []
    with interrupt_held() as interrupted:
        while len(kept) < chain.steps and not interrupted():
            counts = []
            for _ in range(repeats):
                point, reports = step.step(point)
                counts.append(_counts(reports, point))
            kept.append(np.concatenate([np.ravel(point[name]) for name in chain.point]))
            stats.append(np.sum(counts, axis=0) / [repeats, 1, 1])
            energies.append(next((r["energy"] for r in reports if "energy" in r), np.nan))
    accepted, divergences, evaluations = np.array(stats).T[:, None]
    counted = {"divergences": divergences.astype(int), "evaluations": evaluations.astype(int)}
    measured = {"accepted": accepted, "energy": np.array([energies], dtype=float)}
    draws = Draws(np.array(kept, dtype=float)[None], measured | counted)
    point = {name: point[name] for name in chain.point}
    return replace(chain, point=point, state=step.sampling_state), draws


def _counts(reports: list[dict], point: dict[str, np.ndarray]) -> tuple[float, int, int]:
    """Acceptance, divergences and evaluations, under whichever names the step methods use."""
    rates = [r[key] for r in reports for key in ("accepted", "mean_tree_accept") if key in r]
    divergences = sum(
        r.get("divergences" if "evaluations" in r else "diverging", 0) for r in reports
    )
    evaluations = sum(
        r.get("evaluations", r.get("tree_size", r.get("n_steps", 0))) for r in reports
    )
    # The other methods visit each element in turn, about twice.
    evaluations = evaluations or 2 * sum(value.size for value in point.values())
    return sum(rates) / len(rates) if rates else np.nan, divergences, evaluations


class Chains:
    """One chain of `step` from each of the `starts`. `kept` holds what they have drawn so far."""

    least_growth = 1.25

    def __init__(self, problem: Problem, step: Step, starts: np.ndarray, thin: int) -> None:
        self.problem, self.thin = problem, thin
        self.kept: Draws | None = None
        self.work = problem.work + (0 if isinstance(step, JointMetropolis) else _PYTHON_CALL)
        self._step, self._starts = step, starts
        self._population = [
            method
            for method in flatten_steps(step)
            if isinstance(method, PopulationArrayStepShared)
        ]
        if self._population and len(starts) < 3:
            raise ValueError("A population sampler, such as pm.DEMetropolis, needs chains ≥ 3.")
        methods = flatten_steps(step)
        self._ours = [m for m in methods if isinstance(m, JointMetropolis | SlotMetropolis)]
        for method in self._ours:
            method.checks_itself = False
        self._check([problem.parameters.split(start) for start in starts], starting=True)
        # Only our machine code lets go of Python's lock.
        threads = self._ours == methods and not any(m.density.falls_back for m in self._ours)
        self._workers = Workers(step, 1, threads=threads)
        self._chains: list[_Chain] = []
        self._per_proposal = 1.0

    def _check(self, points: list[dict[str, np.ndarray]], *, starting: bool = False) -> None:
        for method in self._ours:
            for point in points:
                method.check(point, starting=starting)

    def warm_up(self, steps: int) -> Draws | None:
        """Tune for `steps` kept steps, which are returned and not kept."""
        step, untuned = self._step, self._step.sampling_state
        repeats = 1 if isinstance(step, JointMetropolis) else self.thin
        for start, rng in zip(self._starts, self.problem.generators(purpose=1), strict=True):
            step.sampling_state = untuned
            step.setup_chain(rng, steps * repeats, 0)
            step.tune = steps > 0
            self._chains.append(_Chain(self.problem.parameters.split(start), step.sampling_state))
        self._run(steps, "Warming up", tuning=True)
        warm_up, self.kept = self.kept, None
        if steps and isinstance(step, JointMetropolis):
            step.proposal.compare([chain.state.tuning for chain in self._chains])
        return warm_up

    @property
    def tuning(self) -> dict[str, np.ndarray] | None:
        """Each chain's tuned values, from which `retune` lets it go on."""
        if not isinstance(self._step, JointMetropolis):
            return None
        tunings = [chain.state.tuning for chain in self._chains]
        return {
            name: np.array([getattr(t, name) for t in tunings])
            for name in ("scales", "settings", "step")
        }

    def retune(self, tuning: dict[str, np.ndarray]) -> None:
        """Start without warm-up, from the tuning of an earlier run."""
        self.warm_up(0)
        for number, chain in enumerate(self._chains):
            own = chain.state.tuning
            own.scales, own.settings = (
                tuning["scales"][number].copy(),
                tuning["settings"][number].copy(),
            )
            own.restart(tuning["step"][number])

    def extend(self, draws: int, label: str) -> None:
        """Add `draws` kept steps to each chain."""
        self._run(draws, label, tuning=False)

    def _run(self, steps: int, label: str, *, tuning: bool) -> None:
        problem, parts, done = self.problem, [self.kept] if self.kept else [], 0
        problem.progress.phase(label, steps * len(self._chains))
        try:
            while done < steps:
                per_step = self.work * self.thin * self._per_proposal + STEP_WORK
                # Starting processes takes a few seconds, which a short run would not win back.
                start_up = (0.05 if self._workers.threads else 2) * SECOND
                worth_it = per_step * (steps - done) * len(self._chains) > start_up
                if (worth_it or problem.n_jobs is not None) and not self._population:
                    self._workers.count = worker_count(problem.n_jobs, len(self._chains))
                count = min(steps - done, max(1, int(0.7 * SECOND / per_step)))
                # The first slice is short, to show what a step costs; a population takes turns.
                count = min(count, 5) if (tuning and not done) or self._population else count
                parts.append(self._slice(count, tuning))
                self._per_proposal = parts[-1].stats["evaluations"].mean() / self.thin
                done += count
        finally:
            self.kept = Draws.join(parts, axis=1) if parts else None
        self._check([chain.point for chain in self._chains])

    def _slice(self, steps: int, tuning: bool) -> Draws:
        tasks = [
            replace(c, steps=steps, thin=self.thin, tuning=tuning, settles=c.tuning and not tuning)
            for c in self._chains
        ]
        parts = []
        if self._population:
            self._link(0)
        for index, (chain, draws) in enumerate(self._workers.map(_advance, tasks)):
            self._chains[index] = chain
            parts.append(draws)
            self.problem.progress.advance(steps)
            if self._population:
                self._link((index + 1) % len(tasks))
        return Draws.join(parts, axis=0)

    def _link(self, index: int) -> None:
        """Let chain `index` move while the others stand still, which keeps the joint target."""
        for method in self._population:
            method.link_population([chain.point for chain in self._chains], index)
