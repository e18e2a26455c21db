"""A recipe applied to its training rows: the models that it builds."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bayesmlp.evaluation.arguments import Table
from bayesmlp.families import Family
from bayesmlp.features.rows import MISSING, Rows
from bayesmlp.inference.runs.budget import affords
from bayesmlp.limits import check_weights
from bayesmlp.models import RowSpace
from bayesmlp.models.reductions.row_space import NotReducibleError, coordinates, reduced_variables
from bayesmlp.pickling import Rebuilt
from bayesmlp.specification.clinical import clinical_inputs
from bayesmlp.specification.contract import BoundModel, bind, check_no_rows
from bayesmlp.specification.gaps import Donors
from bayesmlp.specification.model_file import ModelFile
from bayesmlp.specification.recipe import Recipe

_GAPS_TO_LEARN = 2


@dataclass
class Blueprint(Rebuilt):
    """The training `rows`, and all that is needed to build their model again.

    With a `basis`, the model that is sampled sees X in its row space, and `reduced` names the
    weights that act on it.
    """

    file: ModelFile
    recipe: Recipe
    rows: Rows
    basis: np.ndarray | None = None
    reduced: list[str] = field(default_factory=list)

    @property
    def family(self) -> Family:
        return self.recipe.family

    @cached_property
    def clinical(self) -> np.ndarray:
        return clinical_inputs(self.rows, self.recipe.encoder, self.recipe.scaler)

    @cached_property
    def donors(self) -> Donors:
        return Donors(self.rows, self.recipe.encoder, self.clinical)

    def new_rows(self, X: Table) -> Rows:
        """A user's rows as the model sees them."""
        rows = self.recipe.rows(X)
        return rows if rows.gaps is None else replace(rows, X=self.donors.filled(rows))

    def versions(self, rows: Rows) -> np.ndarray:
        """(rows, versions, inputs). They differ less where the training rows with gaps did."""
        versions, filled = self.donors.versions(rows), rows.X[:, None]
        as_in_training = ((rows.gaps == MISSING) & self.recipe.encoder.marked_)[:, None]
        drawn_in = filled + np.sqrt(self._gap_share) * (versions - filled)
        return np.where(as_in_training, drawn_in, versions)

    @cached_property
    def _gap_share(self) -> np.ndarray | float:
        """How much of a marked gap's variance the versions keep."""
        derived = self.recipe.derived
        if len(derived.get("uneven", {}).get("inputs", ())) and self.rows.gaps is not None:
            # The noise follows the mark, and learns the rest from the training rows that have it.
            return _GAPS_TO_LEARN / (_GAPS_TO_LEARN + np.sum(self.rows.gaps == MISSING, axis=0))
        return derived.get("noise", {}).get("gap_share", 1)

    @property
    def has_slopes(self) -> bool:
        """Whether one gradient gives the prediction's slope in every input."""
        return len(self.full.inputs) == 1 and "layer" not in self.recipe.derived

    @property
    def has_slots(self) -> bool:
        """Whether the model has the sparse prior."""
        return "sparse" in self.recipe.derived

    def check(self) -> None:
        """Refuse a model that is too large, or a user's that has a variable for each row."""
        check_weights(self.full.size)
        if not self.file.shipped:
            more = self.rows[np.arange(len(self.rows) + 1) % len(self.rows)]
            model = self.file.build(more, self.recipe.options, dict(self.recipe.derived))
            check_no_rows(self.file, self.full, model)

    def reduce(self) -> list[str]:
        """Go over to a wide table's row space, where that is exact. Returns a note on it."""
        rows, columns = self.rows.X.shape
        if columns <= rows + 1 or not affords(rows**2 * columns) or not self.rows.X.any():
            return []
        if self.has_slots:  # which need every column, beside features that are few already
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
        return self._bind(self.rows)

    @cached_property
    def sampled(self) -> BoundModel:
        """The model that the draws belong to."""
        if self.basis is None:
            return self.full
        whole = {"unreduced_X": self.rows.X} if self.file.takes("unreduced_X") else {}
        return self._bind(self._reduced(self.rows), **whole)

    def _bind(self, rows: Rows, **options: np.ndarray) -> BoundModel:
        recipe = self.recipe
        return bind(self.file, rows, recipe.options | options, self.family, dict(recipe.derived))

    def data(self, rows: Rows) -> dict[str, np.ndarray]:
        """Rows as the sampled model takes them."""
        return self.sampled.data(self._reduced(rows), rows.X)

    def _reduced(self, rows: Rows) -> Rows:
        return rows if self.basis is None else replace(rows, X=coordinates(rows.X, self.basis))
