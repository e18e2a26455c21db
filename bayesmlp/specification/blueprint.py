"""A recipe applied to its training rows: the models that it builds."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayesmlp.evaluation.arguments import Table
from bayesmlp.families import Family
from bayesmlp.features.rows import MISSING, Rows
from bayesmlp.inference.backend.fallback import interpreted
from bayesmlp.inference.runs.budget import BUDGET, affords
from bayesmlp.limits import check_weights
from bayesmlp.models import RowSpace
from bayesmlp.models.fitting.beforehand import fit_parts
from bayesmlp.models.fitting.building import Build, Columns
from bayesmlp.models.fitting.inputs import NetworkInputs
from bayesmlp.models.fitting.parts import Parts
from bayesmlp.models.reductions.row_space import NotReducibleError, coordinates, reduced_variables
from bayesmlp.models.sparse.prior import Sparse
from bayesmlp.pickling import Rebuilt
from bayesmlp.specification.clinical import clinical_inputs
from bayesmlp.specification.contract import BoundModel, bind, check_no_rows
from bayesmlp.specification.gaps import Donors
from bayesmlp.specification.model_file import ModelFile
from bayesmlp.specification.recipe import Recipe

_IMPUTATIONS = 8  # of a training row, for the fit of the noise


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

    def imputations(self, rows: Rows) -> np.ndarray:
        """(rows, imputations, inputs). They differ less where the training rows with gaps did."""
        imputed, filled = self.donors.imputations(rows), rows.X[:, None]
        missing = np.zeros(1) if self.rows.gaps is None else np.sum(self.rows.gaps == MISSING, 0)
        share = np.ones(len(self.rows.X.T))
        for part in self.recipe.parts.values():
            share = np.minimum(share, part.imputed_share(missing))
        as_in_training = ((rows.gaps == MISSING) & self.recipe.encoder.marked_)[:, None]
        return np.where(as_in_training, filled + np.sqrt(share) * (imputed - filled), imputed)

    @property
    def has_gradient(self) -> bool:
        """Whether the graph gives the prediction's gradient in every input."""
        return len(self.full.inputs) == 1 and self.recipe.parts.network.differentiable

    @property
    def sparse(self) -> Sparse | None:
        """The sparse prior's part, if the model has it."""
        return self.recipe.parts.find(Sparse)

    @property
    def network_inputs(self) -> NetworkInputs | None:
        """Which inputs the network is given, if its prior is one of ours."""
        return self.full.build.parts.find(NetworkInputs)

    def new_build(self, rows: Rows | None = None) -> Build:
        """What a run of the file's `build` is told, for the training rows or for others."""
        columns = self._columns if rows is None else Columns.plain(rows.X)
        parts, standardized = Parts(self.recipe.parts), self.file.standardize_y
        return Build(parts, columns, standardized, interpret=interpreted, budget=BUDGET)

    @cached_property
    def _columns(self) -> Columns:
        def impute(places: np.ndarray) -> np.ndarray:
            return Donors(rows, encoder).imputations(rows[places], _IMPUTATIONS)

        rows, encoder = self.rows, self.recipe.encoder
        known = encoder.owners_, encoder.indicators_, self.clinical
        return Columns(rows.X, *known, None if rows.gaps is None else impute, self.recipe.days)

    def fitted(self) -> Self:
        """With the parts that the recipe lacks, fitted to the model that the file builds."""
        recipe, bound = self.recipe, []

        def run(build: Build) -> None:
            bound.append(bind(self.file, self.rows, recipe.options, self.family, build))

        with self.file.blamed():
            build = fit_parts(self.new_build(), run)
        chosen = {name: value for name, value in build.chosen.items() if self.file.takes(name)}
        searched = [name for name in build.searched if name in chosen]
        reasons = recipe.reasons | dict.fromkeys(searched, "chosen from the training rows")
        recipe = replace(
            recipe, options=recipe.options | chosen, parts=build.parts, reasons=reasons
        )
        blueprint = replace(self, recipe=recipe)
        blueprint.full = bound[-1]
        return blueprint

    def check(self) -> None:
        """Refuse a model that is too large, or a user's that has a variable for each row."""
        check_weights(self.full.size)
        if not self.file.unedited:
            more = self.rows[np.arange(len(self.rows) + 1) % len(self.rows)]
            model = self.file.build(more, self.recipe.options, self.new_build(more))
            check_no_rows(self.file, self.full, model)

    def reduce(self) -> list[str]:
        """Go over to a wide table's row space, where that is exact. Returns a note on it."""
        rows, columns = self.rows.X.shape
        if columns <= rows + 1 or not affords(rows**2 * columns) or not self.rows.X.any():
            return []
        if self.sparse:  # which need every column, beside features that are few already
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
        return bind(
            self.file, rows, self.recipe.options | options, self.family, self.new_build(rows)
        )

    def data(self, rows: Rows) -> dict[str, np.ndarray]:
        """Rows as the sampled model takes them."""
        return self.sampled.data(self._reduced(rows), rows.X)

    def _reduced(self, rows: Rows) -> Rows:
        return rows if self.basis is None else replace(rows, X=coordinates(rows.X, self.basis))
