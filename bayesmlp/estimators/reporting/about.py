"""The part of a report that answers for one column, such as a trial's arm."""

from collections.abc import Hashable

from bayesmlp.answers.effects import Effects, usual_values
from bayesmlp.answers.subgroups import MOST_LEVELS
from bayesmlp.estimators.reporting.trends import rare_levels
from bayesmlp.estimators.reporting.visits import visit_column, visit_order, with_missed_visits
from bayesmlp.evaluation.report.findings import FEWEST_ROWS, Subject
from bayesmlp.features.rows import Rows
from bayesmlp.fit.result import Fit
from bayesmlp.labels import quote


def subject(effects: Effects, column: Hashable, prob: float) -> Subject:
    """Its effect against the reference level and its adjusted means, overall and by visit."""
    fit = effects.fit
    values = compared_values(fit, column)

    def overall(effects: Effects, rows: Rows | None) -> Subject:
        contrasts = effects(column, values, X=rows, prob=prob)
        return Subject(column, contrasts, effects.adjusted_means(column, values, None, rows, prob))

    if (visit := visit_column(fit, column)) is None:
        return overall(effects, None)
    rare, order = rare_levels(fit, visit, every_value=True), visit_order(fit, visit)
    planned = with_missed_visits(fit, visit, rare)
    missed = 0 if planned is None else len(planned) - len(fit.posterior.blueprint.rows)
    rows = planned if missed else None
    try:
        by_visit = (
            effects(column, values, visit, rows, prob),
            effects.adjusted_means(column, values, visit, rows, prob),
        )
    except ValueError as error:  # the design may not tell that interaction from another column
        found = overall(effects, rows)
        return found._replace(missed=missed, omission=f"{column} by {visit}: {error}")
    contrasts, means = (own.drop(index=rare, level=1, errors="ignore") for own in by_visit)
    if order:
        contrasts, means = (own.reindex(order, level=1) for own in (contrasts, means))
    return overall(effects._replace(freed_by=[visit]), rows)._replace(
        visit=visit,
        is_in_order=order is not None,
        contrasts_by_visit=contrasts,
        means_by_visit=means,
        missed=missed,
    )


def compared_values(fit: Fit, column: Hashable) -> list:
    """Its levels or its few values, less any that could identify someone; or else its quartiles."""
    fit.encoder.check_has_features()
    if column in fit.posterior.family.names:
        raise ValueError(f"{quote(column)} is the target. Name a column that may explain it.")
    fit.encoder.place(column)
    seen = fit.values(column, fit.posterior.blueprint.rows)
    values, rare = usual_values(seen), rare_levels(fit, column)
    if seen.dtype.kind == "f" and seen.nunique() <= MOST_LEVELS:  # as arms coded 1 to 4 are
        values, rare = sorted(seen.dropna().unique()), rare_levels(fit, column, every_value=True)
    values = [value for value in values if value not in rare]
    if len(values) < 2:
        raise ValueError(
            f"A report shows no level with fewer than {FEWEST_ROWS} rows, which leaves nothing of "
            f"{quote(column)} to compare. Ask for its effect instead."
        )
    return values
