"""The parts of a recipe that are fitted by their evidence: the infinite layer, and the noise."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesmlp.families import Family
from bayesmlp.features import TableEncoder
from bayesmlp.features.rows import Rows
from bayesmlp.inference.runs.budget import BUDGET, CHAIN
from bayesmlp.models import Outcome
from bayesmlp.models.infinite.layer import find_features
from bayesmlp.models.infinite.sample import Sample
from bayesmlp.models.infinite.search import Search
from bayesmlp.models.parts.derived import Arrays
from bayesmlp.models.parts.priors import prior_named
from bayesmlp.specification.gaps import Donors

FITTED = ("layer", "noise")


def needs_evidence(options: Mapping[str, Any]) -> list[str]:
    """Which of `FITTED` a model with these options has."""
    needs = (
        prior_named(options.get("prior", "")).by_evidence,
        options.get("likelihood") == "learned",
    )
    return [name for name, needed in zip(FITTED, needs, strict=True) if needed]


def search_for(encoder: TableEncoder, family: Family, rows: Rows, slopes: Arrays) -> Search:
    """The search for the scales, in which the indicators of a category share one."""

    def versions(places: np.ndarray) -> np.ndarray:
        return Donors(rows, encoder).versions(rows[places], count=8)

    outcome = Outcome(
        family.task,
        rows.y,
        rows.extras,
        encoder.owners_,
        encoder.indicators_,
        slopes,
        None if rows.gaps is None else versions,
    )
    return Search(Sample(rows.X, outcome))


def fitted_arrays(search: Search, options: Mapping[str, Any], rows: Rows) -> dict[str, Arrays]:
    """The arrays that the model's parts will ask for."""
    if not (needed := needs_evidence(options)):
        return {}
    found, arrays = search.find(rows.y, mix=len(needed) == 2), {}
    if "noise" in needed:
        arrays["noise"] = found.noise
    if "layer" in needed:
        # Finding the features costs the rows times the square of the centres.
        centres = features = int(np.clip(np.sqrt(BUDGET / 2 / len(rows)), 300, 2500))
        if options.get("likelihood") not in ("normal", "learned"):  # a chain moves the weights
            classes = search.sample.outcome.task == "classification"
            outputs = rows.y.max() if classes else rows.y[0].size
            features = int(np.clip(BUDGET / CHAIN / len(rows) / outputs, 60, 200))
            centres = min(centres, 4 * features)
        arrays["layer"] = find_features(search.sample, found, centres, features)
    return arrays
