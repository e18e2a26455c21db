"""A finished fit: draws from a model, and what follows from them in the user's units."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from bayesmlp.blueprint import Blueprint
from bayesmlp.inference.parameters import for_each_draw, seeded
from bayesmlp.inference.predictive import Predictor, Rows
from bayesmlp.targets import Classes, Quantities

_BLOCK_ROWS, _BLOCK_NUMBERS = 1000, 4_000_000
_MOST_NUMBERS = 400_000_000
_SUBSAMPLE_ROWS = 1000


@dataclass
class Posterior:
    """`variables` holds the draws of `blueprint.sampled`'s model. Every X here is scaled.

    With `at_mode` they are optima, so the part of the weights that no row sees is zero.
    """

    blueprint: Blueprint
    target: Quantities | Classes
    variables: xr.Dataset
    seed: int
    at_mode: bool

    def __getstate__(self) -> dict[str, Any]:
        return {name: self.__dict__[name] for name in self.__dataclass_fields__}

    @property
    def predictor(self) -> Predictor:
        return self.blueprint.sampled.predictor

    @cached_property
    def draws(self) -> np.ndarray:
        return self.predictor.stack(self.variables)

    @property
    def subsample(self) -> np.ndarray:
        """The training rows that per-row results use: all, or a fixed 1,000 of a tall table."""
        order = np.random.default_rng(0).permutation(len(self.blueprint.X))
        return np.sort(order[:_SUBSAMPLE_ROWS])

    # Each row on its own

    def by_block(
        self, X: np.ndarray, compute: Callable[[Rows, slice], np.ndarray], copies: int = 1
    ) -> np.ndarray:
        """Join `compute` over blocks of rows, small enough for `copies` numbers a draw."""
        per_row = max(len(self.draws) * copies, 2000) * self.predictor.outputs
        return np.concatenate(
            [compute(self.blueprint.rows(X[part]), part) for part in _blocks(len(X), per_row)]
        )

    @property
    def _copies(self) -> int:
        return 12 if self.is_log else 1

    @property
    def is_log(self) -> bool:
        return isinstance(self.target, Quantities) and self.target.log

    def means(self, predictor: Predictor, draws: np.ndarray, rows: Rows) -> np.ndarray:
        """Each draw's mean of y in the user's units, or its class probabilities."""
        if self.is_log:
            weights, values = predictor.nodes(draws, rows, light_tails=True)
            return np.einsum("m,sm...->s...", weights, self.target.decode(values))
        means = predictor.mean(draws, rows)
        return self.target.decode(means) if isinstance(self.target, Quantities) else means

    def mean(self, X: np.ndarray) -> np.ndarray:
        """The predictive mean, or the class probabilities."""
        return self.by_block(
            X, lambda rows, _: self.means(self.predictor, self.draws, rows).mean(0), self._copies
        )

    def interval(self, X: np.ndarray, prob: float) -> np.ndarray:
        """Equal-tailed predictive intervals, with their ends on the last axis."""
        tails = tail_probabilities(prob)

        def ends(rows: Rows, _: slice) -> np.ndarray:
            values = np.moveaxis(self.predictor.spread(self.draws, rows), 0, -1).copy()
            values.sort()  # faster than the partitions that np.quantile would make
            at = np.clip(np.round(tails * values.shape[-1] - 0.5), 0, values.shape[-1] - 1)
            return np.stack([self.target.decode(values[..., int(i)]) for i in at], axis=-1)

        return self.by_block(X, ends).astype(float)

    def log_density(self, X: np.ndarray, y: Any) -> np.ndarray:
        """The log posterior predictive density of each row."""
        values, jacobian = self.target.encode(y)
        check_lengths(X, values)
        if self.blueprint.sampled.model["y"].dtype.startswith("int"):
            whole = ~np.any(values.reshape(len(X), -1) % 1, axis=1)
            jacobian = np.where(whole, jacobian, -np.inf)

        def mixed(rows: Rows, part: slice) -> np.ndarray:
            densities = self.predictor.log_density(self.draws, rows, values[part])
            return special.logsumexp(densities, axis=0) - np.log(len(densities))

        return self.by_block(X, mixed) + jacobian

    def uncertainty(self, X: np.ndarray) -> np.ndarray:
        """Total, noise and model parts, on the last axis: variances, or entropies for classes."""

        def entropies(rows: Rows, _: slice) -> np.ndarray:
            p = self.predictor.mean(self.draws, rows)
            noise = special.entr(p).sum(axis=-1).mean(axis=0)
            model = np.maximum(special.entr(p.mean(axis=0)).sum(axis=-1) - noise, 0)
            return np.stack([noise + model, noise, model], axis=-1)

        def variances(rows: Rows, _: slice) -> np.ndarray:
            means = self.means(self.predictor, self.draws, rows)
            weights, values = self.predictor.nodes(self.draws, rows, light_tails=self.is_log)
            squares = (self.target.decode(values) - means[:, None]) ** 2
            noise, model = np.tensordot(weights, squares.mean(axis=0), 1), means.var(axis=0)
            return np.stack([noise + model, noise, model], axis=-1)

        if isinstance(self.target, Classes):
            return self.by_block(X, entropies)
        return self.by_block(X, variances, copies=12)

    # Several rows jointly: in a reduced model, these need the unseen weights in full

    def whole_draws(self, most: int | None = None) -> Iterator[np.ndarray]:
        """Evenly spaced draws of the unreduced model, a batch at a time."""
        total = len(self.draws)
        chosen = np.linspace(0, total - 1, min(total, most or total)).round().astype(int)
        basis, full = self.blueprint.basis, self.blueprint.full
        if basis is None:
            yield self.draws[chosen]
            return
        flat = {
            name: array.values.reshape(total, *array.shape[2:])
            for name, array in self.variables.items()
        }
        sds = self._unseen_sds(flat)
        for part in _blocks(len(chosen), full.size):
            batch = {name: values[chosen[part]] for name, values in flat.items()}
            rngs = [np.random.default_rng([self.seed, 2, i]) for i in chosen[part]]
            for name in self.blueprint.reduced:
                shape = full.shapes[name]
                unseen = np.empty((len(rngs), shape[0], int(np.prod(shape[1:]))))
                for rng, weights, sd in zip(rngs, unseen, sds[name][chosen[part]], strict=True):
                    rng.standard_normal(out=weights)
                    weights *= sd.ravel()
                inside = batch[name][:, :-1].reshape(len(rngs), basis.shape[1], -1)
                batch[name] = unseen + basis @ (inside - basis.T @ unseen)
            yield full.predictor.stack(batch, leading=1)

    def prior_draws(self, count: int, seed: int) -> Iterator[np.ndarray]:
        """Draws from the unreduced model's prior, a batch at a time."""
        full = self.blueprint.full
        draw = seeded(full.model.free_RVs, seed)
        for part in _blocks(count, full.size):
            columns = zip(*(draw() for _ in range(count)[part]), strict=True)
            names = (rv.name for rv in full.model.free_RVs)
            yield full.predictor.stack(dict(zip(names, columns, strict=True)), leading=1)

    def whole_means(self, draws: np.ndarray, X: np.ndarray) -> np.ndarray:
        """`means` of the unreduced model: (draws, rows, ...)."""
        full = self.blueprint.full
        per_row = len(draws) * self._copies * full.predictor.outputs
        parts = _blocks(len(X), per_row)
        return np.hstack([self.means(full.predictor, draws, full.rows(X[part])) for part in parts])

    def sample_mean(self, X: np.ndarray) -> np.ndarray:
        self._check_room(X, self.predictor.outputs)
        return np.concatenate([self.whole_means(draws, X) for draws in self.whole_draws()])

    def simulate(self, batches: Iterator[np.ndarray], X: np.ndarray, seed: int) -> np.ndarray:
        """One y for each of the unreduced model's draws and each row, as the model codes it."""
        self._check_room(X, self.blueprint.y[0].size)
        full, seeds = self.blueprint.full, np.random.default_rng(seed)
        return np.concatenate(
            [
                full.predictor.simulate(draws, full.rows(X), int(seeds.integers(2**31)))
                for draws in batches
            ]
        )

    def _check_room(self, X: np.ndarray, outputs: int) -> None:
        if len(self.draws) * len(X) * outputs > _MOST_NUMBERS:
            raise ValueError(
                f"{len(self.draws):,} draws for each of {len(X):,} rows would not fit in memory. "
                "Ask for fewer rows at a time."
            )

    def _unseen_sds(self, flat: dict[Any, np.ndarray]) -> dict[str, np.ndarray]:
        """Each draw's prior sd for a row of each reduced variable."""
        model, names = self.blueprint.sampled.model, self.blueprint.reduced
        sds = [model[name].owner.op.dist_params(model[name].owner)[1] for name in names]
        values = for_each_draw(sds, {rv: flat[rv.name] for rv in model.free_RVs})
        return {
            name: np.broadcast_to(sd, flat[name].shape)[:, -1] * (not self.at_mode)
            for name, sd in zip(names, values, strict=True)
        }

    def redraw_unseen(self) -> None:
        """Draw the weights of the distance column from their prior, which is their posterior."""
        rng = np.random.default_rng([self.seed, 3])
        flat = {name: a.values.reshape(-1, *a.shape[2:]) for name, a in self.variables.items()}
        for name, sd in self._unseen_sds(flat).items():
            weights = self.variables[name].values[:, :, -1]
            weights[:] = (sd * rng.standard_normal(sd.shape)).reshape(weights.shape)


def tail_probabilities(prob: float) -> np.ndarray:
    """The two quantiles that bound an equal-tailed interval."""
    if not (isinstance(prob, float | np.floating) and 0 < prob < 1):
        raise ValueError(f"prob={prob!r} must lie between 0 and 1, such as 0.9 for 90%.")
    return np.array([1 - prob, 1 + prob]) / 2


def check_lengths(X: np.ndarray, y: np.ndarray) -> None:
    if len(X) != len(y):
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {len(X):,} rows "
            f"and y has {len(y):,}."
        )


def _blocks(count: int, numbers_each: float) -> list[slice]:
    size = int(np.clip(_BLOCK_NUMBERS // numbers_each, 1, _BLOCK_ROWS))
    return [slice(start, start + size) for start in range(0, count, size)]
