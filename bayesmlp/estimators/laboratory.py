"""What a laboratory asks of a fitted estimator."""

from collections.abc import Hashable, Mapping, Sequence

import pandas as pd
from scipy import special

from bayesmlp.answers.laboratory.doses import dose_for
from bayesmlp.answers.laboratory.interactions import interactions
from bayesmlp.answers.laboratory.optimum import optimum
from bayesmlp.answers.laboratory.settings import Columns, Goal, Settings, listed
from bayesmlp.answers.laboratory.suggestions import suggest
from bayesmlp.estimators.questions import Questions
from bayesmlp.evaluation.arguments import Table

_LEADING, _REPORTED = 8, 5


class Laboratory(Questions):
    """Each of these needs one number as the outcome: a mean, a count or a probability."""

    def dose_for(
        self,
        column: Hashable,
        response: float | Sequence[float] | None = None,
        *,
        by: Hashable | list[Hashable] | None = None,
        compare: bool = False,
        replicates: int | None = None,
        limits: Sequence[float] | None = None,
        X: Table | None = None,
        prob: float = 0.9,
    ) -> pd.DataFrame:
        """The value of `column` at which the average prediction reaches each `response`.

        By default that is half way between the predictions at the ends of the tested range, or of
        `limits`, as for an EC50. The columns are `median`, `lower`, `upper` and `prob_reached`,
        and a value beyond that range is NaN. The average is over the rows of X or of the training
        table, within each level of `by`, which is asked only within its own doses. With `compare`,
        each later level gives its dose over the first level's. With `replicates`, a response is the
        mean of so many measurements of an unknown sample, and the interval allows for their noise.
        The title and `attrs["findings"]` say where the rows show no dose, or no plateau.
        """
        self._fitted.warn_if_unconverged()
        return dose_for(self._effects, column, response, by, compare, replicates, limits, X, prob)

    def optimum(
        self,
        columns: Columns = None,
        *,
        goal: Goal = None,
        limits: Mapping | None = None,
        fixed: Mapping | None = None,
        prob: float = 0.9,
    ) -> pd.DataFrame:
        """The best `value` of each column, and the range of the true optimum: `lower` to `upper`.

        `goal` is "max", "min" or a value to hit. By default it is "max", but survival must state
        it. `limits` maps a column to its two ends or to its levels, which by default are those of
        training. `fixed` maps a column to a value, and any other column is averaged over. Every
        linear relation of the training rows is kept, such as the sum of a mixture.
        `attrs["outcome"]` has the outcome to expect there.
        """
        return optimum(self._settings("optimum", columns, limits, fixed), goal, prob)

    def suggest(
        self,
        n: int = 1,
        *,
        columns: Columns = None,
        goal: Goal = None,
        limits: Mapping | None = None,
        fixed: Mapping | None = None,
    ) -> pd.DataFrame:
        """The next `n` runs, as rows of the table.

        They seek the `optimum`, which takes the same arguments. With `goal="learn"` they remove
        the most doubt about the outcome within the limits. The runs all differ, unless nothing is
        left but to repeat the few settings that may be best.
        """
        return suggest(self._settings("suggest", columns, limits, fixed), n, goal)

    def interactions(self, columns: Columns = None, prob: float = 0.9) -> pd.DataFrame:
        """For each pair of columns, the first's effect at the second's high value less at its low.

        The columns are `mean`, `lower`, `upper`, `prob_positive` and `aliases`, and the strongest
        pair comes first. `attrs["values"]` has the low and high values. By default the pairs are
        those of the eight leading columns. They are freed as for `effect`.
        """
        self._fitted.warn_if_unconverged()
        names = listed(self._fitted, columns)
        if columns is None and len(alone := self._free_to_change(names)) > 1:
            names = alone
        if columns is None and len(names) > _LEADING:
            usable = set(names)
            leading = [name for name in self._shuffled().index if name in usable][:_LEADING]
            names = [name for name in names if name in leading]
        return interactions(self._effects, names, prob)

    def _clear_interactions(self, columns: list[Hashable], prob: float) -> pd.DataFrame | None:
        """For the report: on the scale of its table, and clear even among so many pairs."""
        fit, usable = self._fitted, listed(self._fitted, None)
        names = self._free_to_change([name for name in columns if name in usable])[:_REPORTED]
        if len(names) < 2 or fit.posterior.at_mode or fit.posterior.family.predicted(None).outputs:
            return None
        table = interactions(self._effects, names, prob, linear=True)
        sds = (table["upper"] - table["lower"]) / 2 / special.ndtri((1 + prob) / 2)
        clear = table["mean"].abs() > -special.ndtri((1 - prob) / 2 / len(table)) * sds
        rare = {name: self._rare_levels(name) for name in names}
        hidden = [name for name, own in table.attrs["values"].items() if set(own) & set(rare[name])]
        return table[clear & ~table.index.to_frame().isin(hidden).any(axis=1)]

    def _free_to_change(self, columns: list[Hashable]) -> list[Hashable]:
        return [name for name in columns if not self._fitted.region.mixture(name)]

    def _settings(
        self, question: str, columns: Columns, limits: Mapping | None, fixed: Mapping | None
    ) -> Settings:
        self._fitted.warn_if_unconverged()
        return Settings(self._fitted, question, columns, limits, fixed)
