"""A model file applied to one training table: its settings, and the models that it builds."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayesmlp.families import Family
from bayesmlp.features.rows import Rows
from bayesmlp.limits import check_weights
from bayesmlp.models import RowSpace, choose_settings, usual_activation
from bayesmlp.models.reductions.row_space import NotReducibleError, coordinates, reduced_variables
from bayesmlp.pickling import Rebuilt
from bayesmlp.specification.contract import BoundModel, bind, check_no_rows
from bayesmlp.specification.model_file import ModelFile

_REDUCED_UP_TO_ROWS = 3000  # past this, finding the row space takes longer than it saves


@dataclass
class Blueprint(Rebuilt):
    """The training `rows`, and all that is needed to build their model again.

    With a `basis`, the model that is sampled sees X in its row space, and `reduced` names the
    weights that act on it. `options` holds what was given or chosen; the file fills in the rest.
    """

    file: ModelFile
    options: dict[str, Any]
    rows: Rows
    family: Family
    basis: np.ndarray | None = None
    reduced: list[str] = field(default_factory=list)

    @classmethod
    def draw_up(
        cls, file: ModelFile, given: dict[str, Any], rows: Rows, family: Family
    ) -> tuple[Self, list[str]]:
        """Choose the open settings and the reduction. Also returns notes on what was chosen."""
        chosen = _choose(file, given, rows, family)
        blueprint = cls(file, given | chosen, rows, family)
        check_weights(blueprint.full.size)
        if not file.shipped:
            again = rows[np.arange(len(rows) + 1) % len(rows)]
            check_no_rows(file, blueprint.full, file.build(again, blueprint.options))
        # The rest follow from the prior alone, and `formulas_` shows them.
        adaptive = given.get("prior") == "adaptive"
        shown = [
            n for n in chosen if n == "hidden_layer_sizes" or not (adaptive or n == "activation")
        ]
        listed = ", ".join(f"{name}={chosen[name]}" for name in shown)
        notes = [f"Chosen from the training rows: {listed}."] if shown else []
        return blueprint, notes + blueprint._reduce()

    def _reduce(self) -> list[str]:
        rows, columns = self.rows.X.shape
        if columns <= rows + 1 or rows > _REDUCED_UP_TO_ROWS or not self.rows.X.any():
            return []
        full, self.basis = self.full.model, RowSpace().fit(self.rows.X).basis_
        try:
            self.reduced = reduced_variables(full, self.sampled.model, self.basis)
        except (NotReducibleError, ValueError, AssertionError, IndexError) as error:
            self.basis = None
            self.__dict__.pop("sampled", None)
            reason = (
                error if isinstance(error, NotReducibleError) else "the file needs every column"
            )
            return [
                f"Row-space reduction: off, since {reason}. All {columns:,} inputs are sampled."
            ]
        rank = self.basis.shape[1]
        return [f"Row-space reduction: {columns:,} inputs sampled exactly in {rank:,} dimensions."]

    @cached_property
    def full(self) -> BoundModel:
        """The model of all the columns."""
        return bind(self.file, self.rows, self.options, self.family)

    @cached_property
    def sampled(self) -> BoundModel:
        """The model that the draws belong to."""
        if self.basis is None:
            return self.full
        whole = {"unreduced_X": self.rows.X} if self.file.takes("unreduced_X") else {}
        return bind(self.file, self._reduced(self.rows), self.options | whole, self.family)

    def data(self, rows: Rows) -> dict[str, np.ndarray]:
        """Rows as the sampled model takes them."""
        return self.sampled.data(self._reduced(rows), rows.X)

    def _reduced(self, rows: Rows) -> Rows:
        return rows if self.basis is None else replace(rows, X=coordinates(rows.X, self.basis))


def _choose(file: ModelFile, given: dict[str, Any], rows: Rows, family: Family) -> dict[str, Any]:
    """Settle once the options that are left open, so that every later build agrees."""
    asked = file.defaults | given
    open_ = [name for name, value in asked.items() if isinstance(value, str) and value == "auto"]
    open_ = [name for name in open_ if name in ("prior_scale", "input_gain", "noise_prior")]
    if asked.get("hidden_layer_sizes", ()) is None:
        open_.insert(0, "hidden_layer_sizes")
    if asked.get("activation", "") is None:
        asked["activation"] = usual_activation(asked.get("prior", "normal"))
        open_.append("activation")
    if not open_:
        return {}
    # What a file of the user's own is assumed to do about the options that it does not name.
    assumed: dict[str, Any] = {"hidden_layer_sizes": (16,), "activation": "relu", "fan_in": True}
    assumed |= {"prior_scale": 1.0, "input_gain": 1.0, "prior": "normal"} | family.settings
    asked = {name: asked.get(name, value) for name, value in assumed.items()}
    if not file.standardize_y and "prior_scale" in open_:
        asked["prior_scale"] = 1.0  # the evidence is of Normal noise, and would misread counts
    settings = asked | choose_settings(rows.X, rows.y, **asked)._asdict()
    return {name: settings[name] for name in open_}
