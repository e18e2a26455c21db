"""What a fitted estimator shows of itself in Jupyter."""

import warnings
from html import escape

from sklearn.base import BaseEstimator

from bayesmlp.labels import quote_some

_WHERE_TO_LOOK = (
    "Ask it: <code>effect(column)</code>, <code>coefficients()</code>, <code>plot</code>, "
    "<code>validate(X, y)</code> and <code>report()</code>. For ArviZ's diagnostics use "
    "<code>monitored_</code>, since the weights in <code>idata_</code> are too many to plot."
)


def summary_html(estimator: BaseEstimator) -> str:
    """The verdict, the model, a score, the columns that matter, and what was chosen."""
    with warnings.catch_warnings(action="ignore"):  # the verdict stands first
        lines = {
            "The model": "; ".join(estimator.formulas_[:2]),
            "On its training rows": _score(estimator),
            "The columns that matter most": _leading(estimator),
        }
    paragraphs = "".join(f"<p><b>{title}:</b> {escape(line)}</p>" for title, line in lines.items())
    notes = "".join(f"<li>{escape(line)}</li>" for line in estimator.notes_)
    return (
        f"<div><code>{escape(repr(estimator))}</code>{estimator.convergence_._repr_html_()}"
        f"{paragraphs}<b>What was read and chosen</b><ul>{notes}</ul><p>{_WHERE_TO_LOOK}</p></div>"
    )


def _score(estimator: BaseEstimator) -> str:
    from bayesmlp.estimators.reporting.rows import predicted_rows  # a fit can spare Matplotlib
    from bayesmlp.evaluation.report.page import format_cell

    parts, fit = estimator._report_parts, estimator._fitted
    warned, fit.warned = fit.warned, True  # showing a fit is not the first answer from it
    rows = predicted_rows(estimator, parts, *estimator.training_data())
    fit.warned = warned
    (name, value), *_ = parts.headline(rows, rows).items()
    plain = parts.headline(rows, parts.uninformed(rows, rows))[name]
    ours, theirs = (format_cell(float(f"{score:.3g}")) for score in (value, plain))
    return (
        f"{name} {ours}, against {theirs} without the inputs. That flatters it: report() scores "
        "left-out rows."
    )


def _leading(estimator: BaseEstimator) -> str:
    if estimator.encoder_.featureless:
        return "there are only groups. See variance_components()."
    frame = estimator._shuffled()
    first = frame if frame.columns.nlevels == 1 else frame[frame.columns[0][0]]
    if "inclusion" not in first:
        return quote_some(first.index[first["mean"] >= 0.25 * first["mean"].max()], 8)
    if "meaning" in frame.attrs:
        return "none stands out"
    likely = first.index[first["inclusion"] > 0.5]
    return f"{quote_some(likely, 8) if len(likely) else 'no single one'}. See signals()."
