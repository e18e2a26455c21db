"""The No-U-Turn sampler (Hoffman and Gelman, 2014), run by nutpie on our compiled density."""

from typing import NamedTuple

import numpy as np

from bayesmlp.inference.density import LogDensity
from bayesmlp.inference.runs.chains import Draws
from bayesmlp.inference.runs.problem import Problem
from bayesmlp.inference.runs.workers import Workers, worker_count

_MAX_DEPTH = 8  # 255 gradients a draw: deeper trees make the work on a stiff problem unbounded


class _Task(NamedTuple):
    start: np.ndarray
    seed: int
    tune: int
    draws: int


def _run_chain(density: LogDensity, task: _Task) -> Draws:
    import nutpie  # slow to import, and only this sampler needs it
    from nutpie.compiled_pyfunc import from_pyfunc

    def logp(q: np.ndarray) -> tuple[float, np.ndarray]:
        total = density(q)
        return total[0], total[1:]

    size = len(task.start)
    model = from_pyfunc(
        size,
        make_logp_fn=lambda: logp,
        make_expand_fn=lambda *seeds: lambda q: {"q": q.copy()},
        expanded_dtypes=[np.dtype(float)],
        expanded_shapes=[(size,)],
        expanded_names=["q"],
        # nutpie refuses a start at which any slope is exactly zero, as at an optimum.
        make_initial_point_fn=lambda seed: (
            task.start + 1e-6 * np.random.default_rng(seed).normal(size=size)
        ),
    )
    trace = nutpie.sample(
        model,
        draws=task.draws,
        tune=task.tune,
        chains=1,
        seed=task.seed,
        maxdepth=_MAX_DEPTH,
        save_warmup=False,
        progress_bar=False,
    )
    if "q" not in trace["posterior"] or trace["posterior"].sizes["draw"] < task.draws:
        raise KeyboardInterrupt  # nutpie swallows it, and returns what it has
    stats = trace["sample_stats"]
    names = {"accepted": "mean_tree_accept", "divergences": "diverging", "evaluations": "n_steps"}
    found = {ours: stats[theirs].values for ours, theirs in names.items()}
    found["energy"] = stats["energy"].values
    counts = {key: found[key].astype(int) for key in ("divergences", "evaluations")}
    return Draws(trace["posterior"]["q"].values, found | counts)


class NutsChains:
    """`Chains` for nutpie, which cannot continue a run: each extension repeats it at length."""

    tuning = None
    least_growth = 2.0  # so that the repeats together cost less than the last run

    def __init__(self, problem: Problem, starts: np.ndarray, tune: int, thin: int) -> None:
        if tune < 1:
            raise ValueError(
                "sampler='nuts' finds its step size in warm-up: tune must be positive."
            )
        self.problem, self.thin, self.work = problem, thin, 2 * problem.work
        self.kept: Draws | None = None
        self._starts, self._tune = starts, tune * thin
        density = LogDensity(problem.model, problem.parameters.shapes, gradient=True)
        for start in starts:
            density.check(start, starting=True)
        self._workers = Workers(density, worker_count(problem.n_jobs, len(starts)))

    def extend(self, draws: int, label: str) -> None:
        """Add `draws` kept steps to each chain."""
        total = (draws + (len(self.kept) if self.kept else 0)) * self.thin
        tasks = [
            _Task(start, int(rng.integers(2**31)), self._tune, total)
            for start, rng in zip(self._starts, self.problem.generators(purpose=1), strict=True)
        ]
        self.problem.progress.phase(label, len(tasks))
        chains = []
        for chain in self._workers.map(_run_chain, tasks):
            chains.append(chain.every(self.thin))
            self.problem.progress.advance()
        self.kept = Draws.join(chains, axis=0)
        for draws_of_chain in self.kept.q:
            for q in draws_of_chain[[0, -1]]:  # the first is where warm-up ended
                self._workers.shared.check(q)
