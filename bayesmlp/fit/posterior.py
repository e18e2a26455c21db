"""A finished fit: draws from a model, and what follows from them in the user's units."""

import warnings
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy import special
from threadpoolctl import threadpool_limits

from bayesmlp.evaluation.arguments import Target
from bayesmlp.families import Family
from bayesmlp.families.predictions import Predictions
from bayesmlp.features.rows import Rows
from bayesmlp.fit.noise import Noise
from bayesmlp.fit.priors import prior_variables
from bayesmlp.inference.parameters import for_each_draw
from bayesmlp.inference.predictive import BLOCK_ROWS, Data, Predictor
from bayesmlp.inference.runs.workers import worker_count
from bayesmlp.models.parts.groups import GroupCounts, group_variables
from bayesmlp.pickling import Rebuilt
from bayesmlp.specification.blueprint import Blueprint
from bayesmlp.specification.gaps import IMPUTATIONS

_BLOCK_NUMBERS = 4_000_000
_MOST_NUMBERS = 400_000_000
_SUBSAMPLE_ROWS = 1000
_NODES = 12  # the most values of y that a family holds for each draw and row

type Quantity = Callable[[Any, np.ndarray, Data], np.ndarray]
"""From a family's `Predictions`, some draws and some rows' data to (draws, rows, ...)."""


def quantity(method: str, **options: object) -> Quantity:
    """The one that a method of `Predictions` gives."""
    return lambda predictions, draws, data: getattr(predictions, method)(draws, data, **options)


MEANS, LINEAR = quantity("means"), quantity("linear")


@dataclass
class Posterior(Rebuilt):
    """`variables` holds the draws of `blueprint.sampled`'s model.

    With `at_mode` they are optima, so the part of the weights that no row sees is zero.
    """

    blueprint: Blueprint
    variables: xr.Dataset
    seed: int
    at_mode: bool

    @property
    def family(self) -> Family:
        return self.blueprint.family

    @cached_property
    def noise(self) -> Noise:
        return Noise.find(self.blueprint, self.variables.isel(chain=[0], draw=[0]))

    @property
    def predictor(self) -> Predictor:
        return self.blueprint.sampled.predictor

    @property
    def predictions(self) -> Predictions:
        return self.blueprint.sampled.predictions

    @cached_property
    def draws(self) -> np.ndarray:
        return self.predictor.stack(self.variables)

    def spaced_draws(self, least: int) -> np.ndarray:
        """Evenly spaced draws: at least so many if there are, and fewer than twice as many."""
        return self.draws[:: max(1, len(self.draws) // least)]

    @property
    def subsample(self) -> np.ndarray:
        """The training rows that per-row results use: all, or a fixed 1,000 of a tall table."""
        order = np.random.default_rng(0).permutation(len(self.blueprint.rows))
        return np.sort(order[:_SUBSAMPLE_ROWS])

    # Each row on its own

    def by_block(
        self, rows: Rows, compute: Callable[[Data, Rows], np.ndarray], copies: int = 1
    ) -> np.ndarray:
        """Join `compute` over blocks of rows, small enough for `copies` numbers a draw."""
        per_row = max(len(self.draws) * copies, 2000) * self.predictor.outputs
        parts = self._parts(rows, per_row)

        def one(part: np.ndarray) -> np.ndarray:
            block = self._with_imputations(rows[part])
            return compute(self.blueprint.data(block), block)

        # The first block compiles. The machine code lets go of Python's lock, so threads suffice.
        first, threads = one(parts[0]), worker_count(None, len(parts) // 4)
        with (
            threadpool_limits(1) if threads > 1 else nullcontext(),
            ThreadPoolExecutor(threads) as pool,
        ):
            found = np.concatenate([first, *(pool.map if threads > 1 else map)(one, parts[1:])])
        return found[np.argsort(np.concatenate(parts))]

    def _parts(
        self, rows: Rows, numbers_a_row: float, kinds: np.ndarray | int = 0
    ) -> list[np.ndarray]:
        """Positions of the rows in blocks of one kind, in which all have gaps or none has."""
        kinds = 2 * kinds + (
            np.zeros(len(rows), int) if rows.gaps is None else rows.gaps.any(axis=1)
        )
        order, parts = np.argsort(kinds, kind="stable"), []
        for own in np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1):
            imputations = IMPUTATIONS * rows.X.shape[1] * (kinds[own[0]] % 2)
            parts += [own[block] for block in _blocks(len(own), max(numbers_a_row, imputations))]
        return parts

    def _with_imputations(self, rows: Rows) -> Rows:
        """Rows with gaps, as several imputations each. Predictions are averaged over those."""
        if rows.gaps is None or not rows.gaps.any():
            return rows
        return replace(rows, X=self.blueprint.imputations(rows))

    def mean(self, rows: Rows) -> np.ndarray:
        """The predictive mean, or the class probabilities."""
        means = partial(self.predictions.means, self.draws)
        return self.by_block(rows, lambda data, _: means(data).mean(axis=0))

    def quantiles(self, rows: Rows, tails: np.ndarray) -> np.ndarray:
        """Predictive quantiles, on the last axis."""
        find = partial(self.predictions.quantiles, self.draws)
        found = self.by_block(rows, lambda data, _: find(data, tails), 2)
        # An optimum has only the noise, which is too small unless rows far outnumber weights.
        tall = len(self.blueprint.rows) >= 10 * self.blueprint.sampled.size
        return found if tall else np.where(tails == 0.5, found, self.supported(found))

    def supported(self, spread: np.ndarray) -> np.ndarray:
        """A figure that rests on the spread of the draws; or NaN, if they are only optima."""
        if not self.at_mode:
            return spread
        warnings.warn(
            "A 'map' fit has no posterior draws, so it cannot give this interval, which is NaN. "
            "Leave `sampler` at its default for intervals.",
            stacklevel=2,
        )
        return np.full(np.shape(spread), np.nan)

    def summary(self, values: np.ndarray, prob: float) -> np.ndarray:
        """The mean and the interval of (draws, ...), on a new last axis."""
        ends = self.supported(np.quantile(values, tail_probabilities(prob), axis=0))
        return np.stack([values.mean(axis=0), *ends], axis=-1)

    def interval(self, rows: Rows, prob: float) -> np.ndarray:
        """Equal-tailed predictive intervals, with their ends on the last axis."""
        return self.quantiles(rows, tail_probabilities(prob))

    def mean_interval(self, rows: Rows, prob: float) -> np.ndarray:
        """The same for the mean, or for each class's probability."""
        means = partial(self.predictions.means, self.draws)
        return self.by_block(rows, lambda data, _: self.summary(means(data), prob)[..., 1:])

    def log_density(self, rows: Rows, y: Target) -> np.ndarray:
        """The log posterior predictive density of each row."""
        values, jacobian = self.family.encode(y)
        rows = replace(rows, y=values, extras=rows.extras | self.family.extras(y))
        if self.blueprint.sampled.model["y"].dtype.startswith("int"):
            whole = ~np.any(values.reshape(len(rows), -1) % 1, axis=1)
            jacobian = np.where(whole, jacobian, -np.inf)

        def mixed(data: Data, block: Rows) -> np.ndarray:
            densities = self.predictor.log_density(self.draws, data, block.y)
            return special.logsumexp(densities, axis=0) - np.log(len(densities))

        return self.by_block(rows, mixed) + jacobian

    def uncertainty(self, rows: Rows) -> np.ndarray:
        """Total, noise and model parts, on the last axis."""

        def parts(data: Data, _: Rows) -> np.ndarray:
            noise, model = self.predictions.uncertainty(self.draws, data)
            return np.stack([noise + model, noise, model], axis=-1)

        return self.by_block(rows, parts, _NODES)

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
        for number, part in enumerate(_blocks(count, full.size)):
            yield full.predictor.stack(
                prior_variables(full.model, len(range(count)[part]), seed + 2 * number)
            )

    def whole_means(self, draws: np.ndarray, rows: Rows, of: Quantity = MEANS) -> np.ndarray:
        """What is predicted, or another quantity, under the unreduced model: (draws, rows, ...)."""
        return self._jointly(partial(of, self.blueprint.full.predictions), draws, rows)

    def sample_mean(self, rows: Rows) -> np.ndarray:
        self._check_room(rows, self.predictor.outputs)
        return np.concatenate([self.whole_means(draws, rows) for draws in self.whole_draws()])

    def simulate(self, batches: Iterator[np.ndarray], rows: Rows, seed: int) -> np.ndarray:
        """One y for each of the unreduced model's draws and each row, as the model codes it."""
        self._check_room(rows, self.blueprint.rows.y[0].size)
        predictor, seeds = self.blueprint.full.predictor, np.random.default_rng(seed)

        def draw(draws: np.ndarray, data: Data) -> np.ndarray:
            return predictor.simulate(draws, data, int(seeds.integers(2**30)))

        return np.concatenate([self._jointly(draw, draws, rows) for draws in batches])

    def _jointly(
        self,
        compute: Callable[[np.ndarray, Data], np.ndarray],
        draws: np.ndarray,
        rows: Rows,
    ) -> np.ndarray:
        """Join `compute` over blocks of rows. Each new group gets draws of its own.

        The model has one spare effect for new groups, whose draws are independent of all else. So
        each new group takes them in an order of its own.
        """
        full, groups = self.blueprint.full, self.blueprint.recipe.parts.find(GroupCounts)
        new = groups.new(rows.extras["groups"]) if groups else np.zeros((len(rows), 1), int)
        kinds = np.unique(new, axis=0, return_inverse=True)[1] if new.any() else 0
        parts, found = self._parts(rows, len(draws) * full.predictor.outputs, kinds), []
        for part in parts:
            own = draws.copy() if new[part[0]].any() else draws
            for grouping in np.flatnonzero(new[part[0]]).tolist():
                rng = np.random.default_rng([self.seed, 4, grouping, new[part[0], grouping]])
                spare = self.places(group_variables(full.model, grouping), -1)
                own[:, spare] = rng.permutation(draws[:, spare])
            found.append(compute(own, full.data(self._with_imputations(rows[part]))))
        return np.hstack(found)[:, np.argsort(np.concatenate(parts))]

    def places(self, names: list[str], which: int | slice = slice(None)) -> np.ndarray:
        """Where these rows of some of the unreduced model's variables stand in a draw."""
        full = self.blueprint.full
        marks = {rv.name: np.zeros(full.shapes[rv.name]) for rv in full.model.free_RVs}
        for name in names:
            marks[name][which] = 1
        return np.flatnonzero(full.predictor.stack(marks, leading=0))

    def without_random_slopes(self, draws: np.ndarray) -> np.ndarray:
        """The draws for a group whose slopes are the population's."""
        names = [name for name in self.blueprint.full.shapes if name.startswith("group_slopes")]
        draws = draws.copy()
        draws[:, self.places(names)] = 0
        return draws

    def _check_room(self, rows: Rows, outputs: int) -> None:
        if len(self.draws) * len(rows) * outputs > _MOST_NUMBERS:
            raise ValueError(
                f"{len(self.draws):,} draws for each of {len(rows):,} rows would not fit in "
                "memory. Ask for fewer rows at a time."
            )

    def _unseen_sds(self, flat: dict[Hashable, np.ndarray]) -> dict[str, np.ndarray]:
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


def checked_quantiles(quantiles: ArrayLike) -> np.ndarray:
    """Probabilities strictly between 0 and 1, as a vector."""
    tails = np.atleast_1d(quantiles)
    if (
        tails.ndim != 1
        or tails.dtype.kind != "f"
        or not (tails.size and 0 < tails.min() <= tails.max() < 1)
    ):
        raise ValueError(f"quantiles={quantiles!r} must lie between 0 and 1, such as [0.1, 0.5].")
    return tails


def _blocks(count: int, numbers_each: float) -> list[slice]:
    size = 2 ** int(np.log2(np.clip(_BLOCK_NUMBERS // numbers_each, 1, BLOCK_ROWS)))
    return [slice(start, start + size) for start in range(0, count, size)]
