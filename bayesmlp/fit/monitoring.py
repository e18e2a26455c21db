"""What must converge: σ, the predictions at fixed rows, and which columns fill any slots."""

from dataclasses import replace

import numpy as np
import xarray as xr

from bayesmlp.features.rows import FREED
from bayesmlp.fit.noise import Noise
from bayesmlp.inference.convergence import bulk_ess
from bayesmlp.models.sparse.prior import inclusion
from bayesmlp.specification.blueprint import Blueprint

_ROWS, _PREDICTIONS, _SHOWN = 100, 300, 12
_DOUBTFUL = 0.05  # a column is monitored if it is in, and also out, in this share of the draws


def in_user_units(sigma: xr.DataArray, blueprint: Blueprint) -> xr.DataArray:
    """σ in the target's units, or in those of its log if the user asked for that: one an output.

    Under a transform that the fit chose, the noise grows with y. This is its RMS over the rows.
    """
    family = blueprint.family
    scale = getattr(family, "scale", np.ones(()))
    if warp := getattr(family, "warp", None):
        scale = scale * np.sqrt(np.mean(warp.slope(family.decode(blueprint.rows.y)) ** -2))
    if sigma.shape[2:] not in ((), scale.shape):
        return sigma
    if not scale.ndim:
        return sigma * scale
    values = sigma.values.reshape(*sigma.shape[:2], -1) * scale
    coords = {
        "chain": sigma["chain"],
        "draw": sigma["draw"],
        "output": list(map(str, family.names)),
    }
    return xr.DataArray(values, coords=coords)


class Monitor:
    """Maps draws to σ and to the mean, or the class probabilities, on up to 100 rows.

    Half are training rows and half lie between two of them, where the data pin the network less.
    """

    def __init__(self, blueprint: Blueprint, noise: Noise) -> None:
        self._predictor, self._family = blueprint.sampled.predictor, blueprint.family
        self._blueprint, self.noise = blueprint, noise
        X, rng = blueprint.rows.X, np.random.default_rng(0)
        count = int(np.clip(_PREDICTIONS // self._predictor.outputs, 4, _ROWS))
        chosen = np.sort(rng.permutation(len(X))[: count // 2])
        first = rng.integers(len(X), size=count - len(chosen))
        second = (first + rng.integers(1, len(X), size=len(first))) % len(X)
        share = rng.uniform(0.2, 0.8, size=(len(first), 1))

        def points(values: np.ndarray) -> np.ndarray:
            return np.vstack([values[chosen], share * values[first] + (1 - share) * values[second]])

        rows = replace(blueprint.rows[np.r_[chosen, first]], X=points(X))
        if (freed := blueprint.rows.extras.get(FREED)) is not None:
            # An effect can trade off against those of groups, which no training row would show.
            rows = replace(rows, extras=rows.extras | {FREED: points(freed)})
        self._data = blueprint.data(rows)
        places = [f"row {i}" for i in chosen]
        places += [f"between {i + 1}" for i in range(len(first))]
        outputs = [f", {name}" for name in self._family.outputs or []] or [""]
        # A further run for an effect is asked only for its predictions.
        self._sparse = None if FREED in blueprint.rows.extras else blueprint.sparse
        self._labels = [place + output for place in places for output in outputs]

    def __call__(self, posterior: xr.Dataset) -> xr.Dataset:
        means = self._predictor.mean(self._predictor.stack(posterior), self._data)
        means = means.reshape(posterior.sizes["chain"], posterior.sizes["draw"], -1)
        monitored = xr.Dataset(
            {"prediction": (("chain", "draw", "point"), means)},
            coords={"chain": posterior["chain"], "draw": posterior["draw"], "point": self._labels},
        )
        sigma = self.noise.sd(posterior)
        monitored = monitored if sigma is None else monitored.assign(sigma=sigma)
        return monitored.assign(self._inclusions(posterior))

    def _inclusions(self, posterior: xr.Dataset) -> dict[str, xr.DataArray]:
        """Whether each draw holds each of the columns that are most in doubt, if any are.

        A category counts as one column, so that a report's diagnostics name none of its levels.
        """
        if self._sparse is None:
            return {}
        encoder, slots = self._blueprint.recipe.encoder, posterior["slots"].values
        labels, columns = encoder.columns_, np.r_[encoder.owners_, -1][self._sparse.held(slots)]
        shares = inclusion(columns.reshape(-1, slots.shape[-1]), len(labels))
        doubt = np.minimum(shares, 1 - shares)
        places = np.argsort(-doubt, kind="stable")[: min(_SHOWN, np.sum(doubt >= _DOUBTFUL))]
        held = (columns[..., None] == places).any(axis=2).astype(float)
        coords = {"column": [str(labels[place]) for place in places]}
        inclusions = xr.DataArray(held, coords, ("chain", "draw", "column"))
        return {"inclusion": inclusions} if len(places) else {}

    def in_units(self, prediction: xr.DataArray) -> xr.DataArray:
        """Monitored predictions in the user's units."""
        values = prediction.values.reshape(*prediction.shape[:2], -1, *self._predictor.shape)
        return prediction.copy(data=self._family.as_numbers(values).reshape(prediction.shape))

    def shown(self, posterior: xr.Dataset) -> xr.Dataset:
        """σ and the dozen predictions that mix most slowly, in the user's units."""
        monitored, family = self(posterior), self._family
        prediction = monitored["prediction"]
        step = 2 if family.levels == 2 else 1  # of two classes, the second tells all
        with np.errstate(all="ignore"):
            ess = bulk_ess(prediction[..., step - 1 :: step])
        slowest = step * np.argsort(ess, kind="stable")[:_SHOWN] + step - 1
        shown = xr.Dataset({"prediction": self.in_units(prediction).isel(point=slowest)})
        if "inclusion" in monitored:
            shown = shown.assign(inclusion=monitored["inclusion"])
        if "sigma" not in monitored:
            return shown
        sigma = in_user_units(monitored["sigma"], self._blueprint)
        sigma = sigma.isel(output=slice(_SHOWN), missing_dims="ignore")
        return xr.Dataset({"sigma": sigma, **shown.data_vars})
