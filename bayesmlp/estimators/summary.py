"""What a fitted estimator shows of itself in Jupyter."""

from html import escape

from sklearn.base import BaseEstimator

from bayesmlp.labels import quote_some

_WHERE_TO_LOOK = (
    "Ask it: <code>effect(column)</code>, <code>explain(X)</code>, <code>plot</code> and "
    "<code>report()</code>. Give ArviZ's <code>summary</code> and <code>plot_trace</code> the "
    "attribute <code>monitored_</code>. The weights in <code>idata_</code> are too many to plot, "
    "and their R-hat is high even after convergence, since hidden units can swap places."
)


def summary_html(estimator: BaseEstimator) -> str:
    """The verdict, the model, what was chosen, and the columns that matter."""

    def listed(lines: list[str]) -> str:
        return f"<ul>{''.join(f'<li>{escape(line)}</li>' for line in lines)}</ul>"

    frame = estimator.importance()
    frame = frame if frame.columns.nlevels == 1 else frame[frame.columns[0][0]]
    leading = frame.index[frame["mean"] >= 0.25 * frame["mean"].max()]
    return (
        f"<div><code>{escape(repr(estimator))}</code>{estimator.convergence_._repr_html_()}"
        f"<p><b>The model:</b> {escape('; '.join(estimator.formulas_[:2]))}</p>"
        f"<p><b>The columns that matter most:</b> {escape(quote_some(leading, 8))}</p>"
        f"<b>What was read and chosen</b>{listed(estimator.notes_)}<p>{_WHERE_TO_LOOK}</p></div>"
    )
