"""What a user asks for, and the checks of their table that come before any choice."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bayesmlp.evaluation.arguments import Table, Target, check_order
from bayesmlp.families import Family
from bayesmlp.families.targets import check_not_censored, check_target_codes
from bayesmlp.features import TableEncoder
from bayesmlp.features.identifiers import check_groupings, check_idle
from bayesmlp.features.rows import WEIGHTS, Rows, take
from bayesmlp.features.weights import (
    checked_weights,
    effective_weights,
    weight_kind_of,
    weighted_rows,
)
from bayesmlp.labels import quote_some
from bayesmlp.specification.model_file import ModelFile
from bayesmlp.specification.terms import CoefficientPriors

type Options = dict[str, Any]


class Request(NamedTuple):
    """A user's training rows, and all that they said about them."""

    X: Table
    y: Target
    weights: Target | None
    file: ModelFile | None
    """None stands for the model that the options and the table choose."""
    options: Options
    encoder: TableEncoder
    family: type[Family]
    scaling: str = "auto"
    sampler: str | Callable = "auto"
    target_transform: str | None = None
    weight_kind: str | None = None
    family_options: Options | None = None
    coefficient_priors: CoefficientPriors | None = None
    standardizes: bool = True

    def learn(self, y: Target) -> Family:
        options = self.family_options or {}
        return self.family.learn(y, self.target_transform, self.standardizes, **options)


class Checked(NamedTuple):
    """The positions of the rows to fit, which their weights may repeat, and what goes with them."""

    kept: np.ndarray
    encoded: np.ndarray
    y: Target
    family: Family
    extras: dict[str, np.ndarray]
    weight_kind: str | None
    remarks: list[str]


def check_table(request: Request) -> Checked:
    """Learn the columns and the target, and refuse what would be misread."""
    X, y, weights, encoder = request.X, request.y, request.weights, request.encoder
    y = y.to_pandas() if hasattr(y, "to_pandas") else y  # Polars and Arrow
    check_order(X=X, y=y, sample_weight=weights)
    encoded = encoder.fit_transform(X)
    check_target_codes(y, encoder.missing, numbers=not request.family.unordered)
    family = request.learn(y)
    rows = Rows(encoded, family.encode(y)[0], encoder.extras(X))  # which refuses unequal lengths
    family.check_extras(y, rows.extras)
    check_idle(encoder.guessed_ids(X), encoded, family.as_columns(rows.y))
    remarks = []
    if encoder.roles_.guessed and request.file and not request.file.takes("groups"):
        listed = quote_some(encoder.roles_.names["random_effects"])
        remarks.append(
            f"Rows share values of {listed}, but count as independent, since the model file takes "
            "no `groups`. `bayesmlp template` prints the lines for them with --random-effects."
        )
        encoder.asked["random_effects"] = []
        rows = Rows(encoder.fit_transform(X), rows.y, encoder.extras(X))
    if encoder.roles_.guessed and not getattr(X, "attrs", {}).get("groupings_checked"):
        groupings = encoder.roles_.names["random_effects"]
        check_groupings(X, groupings, rows.X, family.as_columns(rows.y))
    settled = "likelihood" in request.options or (request.file and not request.file.unedited)
    if family.takes_warp and not (settled or getattr(X, "attrs", {}).get("task_given")):
        check_not_censored(y, encoder.columns_, lambda name: encoder.values(name, encoded))
    remarks += family.remarks(y) + family.doubts(y)
    if (first := np.min(rows.extras.get("entry", 0))) > 0:
        remarks.append(f"Nobody is seen before {first:g}, so risks are for those who reach it.")
    if weights is None:
        return Checked(np.arange(len(rows)), rows.X, y, family, rows.extras, None, remarks)
    weights = checked_weights(weights, len(rows))
    kind = weight_kind_of(weights, rows.X, rows.y, request.weight_kind)
    if kind == "sampling":
        weights = effective_weights(weights, rows.X, family.as_columns(rows.y))
    kept, rest = weighted_rows(weights)
    count = len(kept) if rest is None else rest.sum()
    remarks.append(f"With their {kind} weights, the rows count as {count:,.6g}.")
    if rest is not None:
        remarks[-1] += " Scaling, and the report's scores and plots, ignore the weights."
    extras, y = rows[kept].extras | ({} if rest is None else {WEIGHTS: rest}), take(y, kept)
    return Checked(kept, rows.X[kept], y, request.learn(y), extras, kind, remarks)
