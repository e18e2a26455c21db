"""Which model a fit has: all that the text of its file depends on."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bayesmlp.models.defaults.options import checked_options, lookup
from bayesmlp.models.templates.catalogue import (
    LIKELIHOODS,
    NORMAL_LIKELIHOODS,
    PRIORS,
    Prior,
    usual_likelihood,
)

SETTINGS = ("hidden_layer_sizes", "prior_scale", "input_gain", "noise_prior")
"""The options that stay arguments of `build`. The others decide which lines the file has."""
_SWITCHES = ("fan_in", "noise_floor", "effect_terms")
BY_ROW = ("event", "trials", "exposure", "entry", "groups", "censored")
"""What a file may be given for each row, beside X and y."""


@dataclass(frozen=True)
class ModelChoice:
    task: str
    prior: str
    likelihood: str
    activation: str
    settings: dict[str, Any]
    """Those of `SETTINGS` that are given."""
    by_row: tuple[str, ...] = ()
    sampler: str = "auto"
    fan_in: bool = True
    noise_floor: bool = True
    effect_terms: bool = False
    """Whether an effect gets weak terms, even beside a prior that has no place for them."""
    own_coefficients: bool = False
    competing: bool = False
    classical: bool = False
    """Whether y has just its textbook distribution, even beside hidden layers."""

    @classmethod
    def of(
        cls, task: str, options: Mapping[str, Any], by_row: Collection[str] = (), **facts: Any
    ) -> Self:
        """From an estimator's options, which it checks. Without a `prior` it is the paper's."""
        given = checked_options(options)
        prior = given.pop("prior", "normal")
        needs = lookup(PRIORS, prior, "prior")
        usual = needs.likelihood if task == "regression" else usual_likelihood(task)
        if "censored" in by_row and task == "regression" and usual not in NORMAL_LIKELIHOODS:
            usual = "normal"  # learned tails are too slow to censor
        likelihood = given.pop("likelihood", usual)
        of_task = {name: entry for name, entry in LIKELIHOODS.items() if entry.task == task}
        lookup(of_task, likelihood, "likelihood")
        activation = given.pop("activation", needs.activation)
        switches = {name: given.pop(name) for name in _SWITCHES if name in given}

        known = SETTINGS if task == "regression" else SETTINGS[:-1]
        if unknown := given.keys() - set(known):
            raise ValueError(f"A model of {task} takes no option {unknown.pop()}. Leave it out.")
        settings = {name: value for name, value in given.items() if value != "auto"}
        needed = {"survival": "event", "binomial": "trials"}.get(task)
        extras = tuple(name for name in BY_ROW if name in by_row or name == needed)
        return cls(task, prior, likelihood, activation, settings, extras, **switches, **facts)

    def for_rows(self, y: np.ndarray, by_row: Mapping[str, np.ndarray]) -> Self:
        """The same, as far as the targets and the rows' other values decide it."""
        choice = self
        if "event" in by_row and by_row["event"].max() > 1:
            choice = replace(choice, competing=True)
        if "trials" in by_row and by_row["trials"].max() == 1:  # which cannot show a dispersion
            choice = replace(choice, classical=True)
        if self.task == "regression" and not (self.is_searched or np.ptp(y, axis=0).any()):
            # A constant would pull σ² to zero.
            firm = {"noise_prior": (float(len(y)), float(len(y)))}
            choice = replace(choice, settings=firm | self.settings)
        return choice

    @property
    def needs(self) -> Prior:
        return PRIORS[self.prior]

    @property
    def is_linear(self) -> bool:
        return self.settings.get("hidden_layer_sizes") == ()

    @property
    def departs(self) -> bool:
        """Whether y's distribution may depart from the textbook's."""
        return not (self.classical or self.is_linear)

    @property
    def is_searched(self) -> bool:
        """Whether empirical Bayes chooses the settings that are not given."""
        return self.task in ("regression", "classification") and not self.needs.learns_scales
