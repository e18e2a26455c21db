"""A recipe applied to its training rows: the models that it builds."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from pytensor.graph.traversal import toposort

from bayesmlp.evaluation.arguments import Table
from bayesmlp.families import Family
from bayesmlp.features.rows import MISSING, WEIGHTS, Rows
from bayesmlp.inference.backend.fallback import interpreted
from bayesmlp.inference.runs.budget import BUDGET, affords
from bayesmlp.models import RowSpace
from bayesmlp.models.fitting.beforehand import fit_parts
from bayesmlp.models.fitting.building import Build
from bayesmlp.models.fitting.declared import Function
from bayesmlp.models.fitting.graphs import OfEachRow
from bayesmlp.models.fitting.inputs import InputColumns, NetworkInputs
from bayesmlp.models.fitting.parts import NetworkPart, Parts
from bayesmlp.models.infinite.choosing import KernelOptions
from bayesmlp.models.infinite.sample import Sample
from bayesmlp.models.infinite.search import Search
from bayesmlp.models.reductions.row_space import NotReducibleError, check_reduced, coordinates
from bayesmlp.models.sparse.prior import Sparse
from bayesmlp.pickling import Rebuilt
from bayesmlp.specification.clinical import clinical_inputs
from bayesmlp.specification.contract import BoundModel, bind
from bayesmlp.specification.gaps import Donors
from bayesmlp.specification.model_file import ModelFile
from bayesmlp.specification.recipe import SEARCHED, Recipe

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
        mean = self.full.predictor.mean_graph
        if mean is None or len(self.full.inputs) > 1:
            return False
        return not any(isinstance(node.op, OfEachRow) for node in toposort([mean]))

    @property
    def function(self) -> Function | None:
        """The first f(x), unless it is plain PyMC that none of our functions has seen."""
        return next(iter(self.full.build.declared.functions), None)

    @property
    def sparse(self) -> Sparse | None:
        """The sparse prior's part, if the model has it."""
        return self.recipe.parts.find(Sparse)

    @property
    def network_inputs(self) -> NetworkInputs | None:
        """Which inputs the network is given, if its prior is one of ours."""
        return self.function.given if self.function else None

    def new_build(self, rows: Rows | None = None) -> Build:
        """What a run of the file's `build` is told, for the training rows or for others."""
        columns = self._columns if rows is None else self._columns._replace(X=rows.X, impute=None)
        parts, searches = Parts(self.recipe.parts), self.family.is_standardized
        return Build(parts, columns, searches, interpret=interpreted, budget=BUDGET)

    @cached_property
    def _columns(self) -> InputColumns:
        def impute(places: np.ndarray) -> np.ndarray:
            return Donors(rows, encoder).imputations(rows[places], _IMPUTATIONS)

        rows, encoder = self.rows, self.recipe.encoder
        return InputColumns(
            rows.X,
            encoder.owners_,
            encoder.indicators_,
            self.clinical,
            impute=None if rows.gaps is None else impute,
            days=self.recipe.days,
            origins=self.recipe.scaler.center_ * (self.recipe.days > 0),
            names=encoder.columns_,
            labels=encoder.input_labels,
            unscaled=self.recipe.scaler.inverse_transform,
        )

    def fitted(self) -> Self:
        """With the parts that the recipe lacks, fitted to the model that the file builds."""
        recipe, bound = self.recipe, []

        def run(build: Build) -> None:
            bound.append(bind(self.file, self.rows, recipe.options, self.family, build))

        with self.file.blamed():
            build = fit_parts(self.new_build(), run)
        chosen = {name: value for name, value in build.chosen.items() if self.file.takes(name)}
        searched = [name for name in build.searched if name in chosen]
        reasons = recipe.reasons | dict.fromkeys(searched, SEARCHED)
        recipe = replace(
            recipe, options=recipe.options | chosen, parts=build.parts, reasons=reasons
        )
        blueprint = replace(self, recipe=recipe)
        blueprint.full = bound[-1]
        return blueprint

    def kernel_search(self) -> Search:
        """A quick Gaussian process of the targets, whatever the model is."""
        rows = self.rows
        weights, groups = (rows.extras.get(name) for name in (WEIGHTS, "groups"))
        sample = Sample(self._columns, rows.y, weights=weights, groups=groups)
        return KernelOptions.usual().best_search(sample, rows.y)

    def on_rows(self, places: np.ndarray) -> "Blueprint":
        """The same model of some of its rows. What depends on the targets is fitted again."""
        recipe = replace(self.recipe, parts=self.recipe.parts.without_targets())
        fold = Blueprint(self.file, recipe, self.rows[places]).fitted()
        fold.reduce()
        return fold

    def reduce(self) -> list[str]:
        """Go over to a wide table's row space, where that is exact. Returns a note on it."""
        rows, columns = self.rows.X.shape
        if columns <= rows + 1 or not affords(rows**2 * columns) or not self.rows.X.any():
            return []
        if self.recipe.parts.find(NetworkPart):  # whose features are few already
            return []
        self.basis = RowSpace().fit(self.rows.X).basis_
        try:
            check_reduced(self.full.model, self.sampled.model, self.basis)
        except (ValueError, AssertionError, IndexError) as error:
            self.basis = None
            self.__dict__.pop("sampled", None)
            reason = (
                error if isinstance(error, NotReducibleError) else "the file needs every column"
            )
            return [
                f"Row-space reduction: off, since {reason}. All {columns:,} inputs are sampled."
            ]
        shapes = self.sampled.shapes
        free = [rv.name for rv in self.full.model.free_RVs]
        self.reduced = [name for name in free if shapes[name] != self.full.shapes[name]]
        rank = self.basis.shape[1]
        return [f"Row-space reduction: {columns:,} inputs sampled exactly in {rank:,} dimensions."]

    @cached_property
    def full(self) -> BoundModel:
        """The model of all the columns."""
        return bind(self.file, self.rows, self.recipe.options, self.family, self.new_build())

    @cached_property
    def sampled(self) -> BoundModel:
        """The model that the draws belong to."""
        if self.basis is None:
            return self.full
        return self.full.in_row_space(self._reduced(self.rows).X)

    def data(self, rows: Rows) -> dict[str, np.ndarray]:
        """Rows as the sampled model takes them."""
        return self.sampled.data(self._reduced(rows), rows.X)

    def _reduced(self, rows: Rows) -> Rows:
        return rows if self.basis is None else replace(rows, X=coordinates(rows.X, self.basis))
