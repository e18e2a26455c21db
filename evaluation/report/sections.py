"""The report of one fit, from plain data about it."""

from collections.abc import Callable
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesmlp.evaluation import plots
from bayesmlp.evaluation.plots.canvas import literal
from bayesmlp.evaluation.plots.draws import plot_agreement, scalar_chains
from bayesmlp.evaluation.plots.explanations import (
    first_outputs,
    has_gains,
    mark_ratios,
    split_outputs,
)
from bayesmlp.evaluation.plots.outcomes import plot_hazard_ratio
from bayesmlp.evaluation.plots.predictions import plot_residuals_in_time
from bayesmlp.evaluation.report.findings import MOST_OUTPUTS, Findings, judge, score_table
from bayesmlp.evaluation.report.page import (
    Block,
    Chart,
    Items,
    Report,
    Section,
    Table,
    Text,
    format_cell,
    on_axes,
    render,
)
from bayesmlp.evaluation.report.subject import subject_blocks

_MOST_IN_A_SIGNAL, _MOST_IN_TIME = 10, 6


def fit_report(fit: Findings) -> Report:
    """Render the page."""
    names = ", ".join(map(str, fit.targets[:MOST_OUTPUTS]))
    if len(fit.targets) > MOST_OUTPUTS:
        names += f" and {len(fit.targets) - MOST_OUTPUTS} more"
    scores = score_table(fit)
    caption = f"Scores on the {fit.judged[0]} rows. The intervals come from resampling those rows."
    if fit.judged[0] == "left-out" and fit.by_folds:
        caption += " Each row is predicted by a new fit that saw four fifths of the other rows."
    elif fit.judged[0] == "left-out":
        caption += " Each row is predicted as if it had been left out of the fit."
    if event := fit.parts.event(fit.targets):
        caption += f" The risk is that of {event}."
    sections = [
        Section(f"About {fit.subject and fit.subject.column}", subject_blocks(fit)),
        Section("What was found", _effects(fit) + _interactions(fit) + _signals(fit)),
        Section("The groups", _groups(fit)),
        Section(
            f"Predictions on {fit.judged[0]} rows",
            [Table(scores, caption, fit.parts.prob), *fit.parts.performance(fit), *_in_time(fit)],
        ),
        Section("What the predictions rest on", _explanations(fit)),
        Section("Predictive checks", _checks(fit)),
        Section("The data", _data(fit)),
        Section("The model", [Items(fit.formulas, formulas=True), *_parameters(fit)]),
        Section("Sampling", _sampling(fit)),
        Section("Left out of this report", [Items(fit.omissions)] if fit.omissions else []),
    ]
    about = f", about {fit.subject.column}" if fit.subject else ""
    return render(f"{fit.kind}: {fit.parts.title} of {names}{about}", judge(fit, scores), sections)


def _effects(fit: Findings) -> list[Block]:
    if not fit.trends:
        return []
    first, measures = fit.trends[0], {trend.measure for trend in fit.trends}
    kind = "ratio" if first.is_ratio else "difference"
    # Where outputs differ, the words that their measures share are said once.
    words = zip(*(measure.split(" ") for measure in measures), strict=False)
    shared = " ".join(alike[0] for alike in takewhile(lambda own: len(set(own)) == 1, words))
    what = shared if len(measures) == 1 else f"{shared} (as listed)"
    listed = [trend for trend in fit.trends if trend.is_ratio or not fit.is_about(trend.column)]
    table = pd.concat(
        trend.contrasts.assign(
            direction=trend.directions, of=trend.measure.removeprefix(shared)
        ).set_axis(
            [
                f"{trend.column}: {contrast}{', trend' * bool(trend.departure)}"
                for contrast in trend.contrasts.index
            ]
        )
        for trend in listed or fit.trends
    )
    frame = table[["mean", "lower", "upper"]]
    frame.attrs["ratio"] = first.is_ratio
    table = table.drop(columns="of" if len(measures) == 1 else []).rename(columns={"mean": kind})
    caption = (
        f"The {what} when one of the leading columns goes from one value to another and the rest "
        "stay as they are. For a number this is its straight trend, as in a regression table, "
        f"from its lower to its upper quartile. {fit.basis} These are causes only if the study's "
        "design makes them so."
    )
    blocks: list[Block] = [Table(table, caption, fit.parts.prob, first.rounded)]
    if len(frame) <= 40:
        draw = on_axes(plots.plot_contrasts, frame, xlabel=_capitalised(what))
        caption = f"A filled mark's interval excludes {first.is_ratio:d}."
        blocks.append(Chart("Effects", caption, draw, size=(7.0, 1.0 + 0.3 * len(frame))))
    blocks += _ratios_in_time(fit)
    curves = [(t.curve, _capitalised(t.measure)) for t in fit.trends if t.curve is not None]
    return blocks + _dependence(
        curves,
        f"The same model as each number varies, against its average, with a {fit.parts.percent} "
        "band. The dashed line is the trend in the table.",
    )


def _ratios_in_time(fit: Findings) -> list[Block]:
    panels = [
        (f"{trend.column}: {contrast}", curve, trend.contrasts["mean"][contrast])
        for trend in fit.trends
        for contrast, curve in trend.in_time.items()
    ][:_MOST_IN_TIME]

    def draw(axes: np.ndarray) -> None:
        for ax, (title, curve, overall) in zip(axes, panels, strict=True):
            plot_hazard_ratio(curve, overall, title=title, ax=ax)

    caption = (
        f"These hazards are clearly not proportional. The band has {fit.parts.percent} "
        "probability, and the dashed line is the table's average over the events."
    )
    chart = Chart("Hazard ratios against time", caption, draw, len(panels), _size(len(panels)))
    return [chart] if panels else []


def _groups(fit: Findings) -> list[Block]:
    blocks: list[Block] = []
    for frame in (fit.pooled, fit.variances):
        if frame is None:
            continue
        for output, table in split_outputs(first_outputs(frame, MOST_OUTPUTS)).items():
            caption = f"The {frame.attrs['meaning']}."
            if "share" in table:
                table = table.assign(share=table["share"].map("{:.0%}".format))
                caption += " The shares are those of the variance that the columns leave."
            caption += "" if output is None else f" This is for {output}."
            blocks.append(Table(table, caption, fit.parts.prob))
    return blocks


def _interactions(fit: Findings) -> list[Block]:
    if (found := fit.interactions) is None or found.empty:
        return []
    names, values = (
        dict.fromkeys(name for pair in found.index for name in pair),
        found.attrs["values"],
    )
    ends = "; ".join(
        "{} from {} to {}".format(name, *map(format_cell, values[name])) for name in names
    )
    caption = (
        f"Interactions that are clear, even among the pairs of five leading columns: the "
        f"{found.attrs['meaning']}. The columns go: {ends}."
    )
    labels = pd.Index([f"{first} × {second}" for first, second in found.index])
    table = pd.DataFrame(
        found.to_numpy()[:, :3].astype(float), labels, ["difference", "lower", "upper"]
    )
    return [Table(table, caption, fit.parts.prob)]


def _in_time(fit: Findings) -> list[Block]:
    word, rows = fit.judged
    if fit.dates is None or (residuals := fit.parts.residuals(rows)) is None:
        return []
    residuals = residuals.set_axis(pd.Index(fit.dates[residuals.index]))
    caption = "Long runs on one side of zero, or a changing spread, show what the model has missed."
    if word != "held-out":
        caption += (
            " Each row is predicted with the help of its neighbours in time, so a forecast will "
            "do worse. Score one with evaluate's forward."
        )
    draw = on_axes(plot_residuals_in_time, residuals)
    return [Chart(f"Residuals in time, {word} rows", caption, draw, size=(7.0, 3.0))]


def _capitalised(text: str) -> str:
    return text[0].upper() + text[1:]


def _dependence(curves: list[tuple[pd.DataFrame, str]], caption: str) -> list[Block]:
    def draw(axes: np.ndarray) -> None:
        for ax, (frame, ylabel) in zip(axes, curves, strict=True):
            plots.plot_partial_dependence(frame, ylabel=ylabel, ax=ax)
        for label in {ylabel for _, ylabel in curves}:  # panels of one measure share their scale
            alike = [ax for ax, (_, ylabel) in zip(axes, curves, strict=True) if ylabel == label]
            ends = np.array([ax.get_ylim() for ax in alike])
            for ax in alike:
                ax.set_ylim(ends.min(), ends.max())
                if ax.get_yscale() == "log":
                    mark_ratios(ax.yaxis, ends)

    if any(frame.attrs.get("residuals") for frame, _ in curves):
        caption += " Grey dots are partial residuals: the curve plus a row's own error."
    caption += " Ticks mark the training rows. It describes the model, and does not show cause."
    chart = Chart("Partial dependence", caption, draw, len(curves), _size(len(curves)))
    return [chart] if curves else []


def _signals(fit: Findings) -> list[Block]:
    if fit.signals is None or fit.importance is None:
        return []
    caption = (
        f"Correlated columns share a signal. Each signal's columns hold it with probability "
        f"{fit.parts.percent} or more. A column that is not here may still act weakly."
    )
    draw = on_axes(plots.plot_inclusion, fit.importance, fit.signals)
    size = (6.5, 1.7 + 0.25 * np.clip(len(fit.signals), 2, 20))
    blocks: list[Block] = [Chart("Strong columns", caption, draw, size=size)]
    for output, own in (
        split_outputs(first_outputs(fit.signals, MOST_OUTPUTS)).items() if len(fit.signals) else []
    ):
        shown = own.groupby(level=0).head(_MOST_IN_A_SIGNAL)
        table = shown.set_axis([f"{number}: {column}" for number, column in shown.index])
        table = table.assign(inclusion=table["inclusion"].map("{:.0%}".format))
        caption = (
            f"Each column's weight, if it is the one: the {fit.signals.attrs['meaning']}"
            f"{'' if output is None else f', for {output}'}."
        )
        if len(shown) < len(own):
            caption += f" These are each signal's first {_MOST_IN_A_SIGNAL}: signals() has all."
        blocks.append(Table(table.rename_axis("signal and column"), caption, fit.parts.prob))
    return blocks


def _parameters(fit: Findings) -> list[Block]:
    caption = (
        "The model's single numbers, such as its noise and scales. sigma is in the units of the "
        "target, or of its log if you asked for that. The others are on the scale of the "
        "formulas above."
    )
    return [] if fit.parameters is None else [Table(fit.parameters, caption, fit.parts.prob)]


def _data(fit: Findings) -> list[Block]:
    y = fit.training.y
    caption = f"The target, in the {len(y):,} training rows that the fit keeps for diagnostics."
    return [Items(fit.notes), Table(fit.parts.summary(fit), caption)]


def _sampling(fit: Findings) -> list[Block]:
    run = fit.sampling
    figures = {"Sampler": run.sampler, "Chains": run.chains, "Kept draws a chain": run.draws}
    if run.approximate:
        note = (
            "This fit is an approximation, and not a Markov chain. Acceptance, R-hat, ESS and "
            "plots of chains cannot tell how close it is to the posterior."
        )
        return [_figures(figures), Text(note)]
    figures |= {
        "Proposals for each kept draw": run.thin,
        "Acceptance rate": run.acceptance,
        "Divergences": run.divergences,
        "Largest R-hat (should be at most 1.01)": run.max_rhat,
        "Smallest bulk ESS (should be at least 400)": float(np.floor(run.min_ess)),
    }
    blocks: list[Block] = [_figures(figures), *_agreement(fit)]
    sizes = fit.monitored["posterior"].sizes
    if sizes["draw"] < 4:
        return [*blocks, Text("The chains are too short to plot.")]

    caption = (
        "The noise, if the model has any, and the predictions that mix most slowly, at training "
        "rows and at points between them. Weights are not judged: swapping two hidden units "
        "changes them and leaves the network the same."
    )
    blocks.append(Table(_mixing(fit.monitored), caption))
    charts: list[tuple[str, Callable[..., object], str]] = [
        (
            "Trace",
            plots.plot_trace,
            "The chains, one to a colour, should overlap without drifts or flat stretches.",
        ),
        (
            "Rank",
            plots.plot_rank,
            "Chains that agree stay near zero. Black dots mark any that clearly differ.",
        ),
        (
            "Autocorrelation (ACF)",
            plots.plot_acf,
            "The sooner it falls into the grey band, the more each draw is worth.",
        ),
    ]
    most = 2 if run.converged else 4
    count, plotted = len(scalar_chains(fit.monitored, most)), fit.parts.traced(fit.monitored)
    for title, plot, caption in charts:
        if plot is not plots.plot_rank or sizes["chain"] > 1:
            blocks.append(
                Chart(title, caption, on_axes(plot, plotted, most=most), count, (4.6, 2.4))
            )
    return blocks


def _agreement(fit: Findings) -> list[Block]:
    if (means := fit.chain_means) is None:
        return []
    output = means["output"].item() if "output" in means.coords else None
    targets = [output] if output in fit.targets else fit.targets
    label = f"Prediction of {fit.parts.predicted(targets, output)}"
    caption = (
        "Each chain is one member of the ensemble, and each bar is a row. Where the dots fill "
        "their bar, its width comes from the differences between chains. With other chains, the "
        f"predictions would move by about {fit.sampling.chain_error:.0%} of their posterior sd."
    )
    draw = on_axes(plot_agreement, means, xlabel=literal(label, 70))
    return [Chart("How well the chains agree", caption, draw, size=(7.0, 3.4))]


def _figures(figures: dict[str, Any]) -> Table:
    return Table(pd.Series(figures, dtype=object).to_frame("value"), "The run.")


def _mixing(monitored: xr.DataTree) -> pd.DataFrame:
    import arviz as az

    rows = {}
    for name, values in scalar_chains(monitored, 16).items():
        moved = (np.ptp(values, axis=1) > 0).all()  # ArviZ gives a stuck chain a full ESS
        rows[name] = {
            "mean": values.mean(),
            "sd": values.std(),
            "R-hat": float(az.rhat(values)) if moved and len(values) > 1 else np.nan,
            "bulk ESS": np.floor(float(az.ess(values))) if moved else np.nan,
        }
    return pd.DataFrame(rows).T.rename_axis("quantity")


def _checks(fit: Findings) -> list[Block]:
    checks = [
        (
            "Prior predictive check",
            "prior",
            fit.prior_predictive,
            "Targets simulated before the model has seen any. They should range widely around "
            "the observed ones, without being absurd.",
        ),
        (
            "Posterior predictive check",
            "posterior",
            fit.posterior_predictive,
            "Targets simulated from the fit, for the training rows. The observed ones should "
            "look like one of the simulations; if not, another likelihood may suit them better.",
        ),
    ]
    blocks: list[Block] = []
    for title, source, draws, caption in checks:
        if draws is not None:
            shown = draws[..., :MOST_OUTPUTS] if draws.ndim == 4 else draws
            count = shown.shape[3] if draws.ndim == 4 else 1
            observed = fit.training.y if fit.observed is None else fit.observed
            draw = partial(fit.parts.check, shown, observed, fit.training.extra, source)
            blocks.append(Chart(title, caption, draw, count, _size(count)))
    return blocks


def _size(panels: int) -> tuple[float, float]:
    return (6.0, 3.2) if panels == 1 else (4.6, 3.2)


def _explanations(fit: Findings) -> list[Block]:
    blocks: list[Block] = []
    if fit.importance is not None and fit.signals is None:
        frame = first_outputs(fit.importance, MOST_OUTPUTS)
        count, caption = len(split_outputs(frame)), "How much shuffling a column moves the output."
        if has_gains(frame):
            count, caption = (
                1,
                (
                    "What each column adds to the prediction of rows that were left out. A column "
                    "whose interval holds zero is not shown to help."
                ),
            )
        blocks.append(
            Chart(
                "Importance",
                f"{caption} Correlated columns share their credit.",
                on_axes(plots.plot_importance, frame, top=15),
                count,
                (6.5, 1.5 + 0.25 * min(15, len(frame))),
                columns=1,
            )
        )
    blocks += _dependence(
        fit.parts.curves(fit),
        f"The average prediction as one column varies, with a {fit.parts.percent} band, for the "
        "most important columns.",
    )
    if fit.uncertainty is not None:
        frame = first_outputs(fit.uncertainty, MOST_OUTPUTS)
        count = len(split_outputs(frame))
        blocks.append(
            Chart(
                f"Uncertainty, {'held-out' if fit.held_out else 'training'} rows",
                "More rows would shrink the model's part. The noise would stay.",
                on_axes(plots.plot_uncertainty, frame, ylabel=fit.parts.spread),
                count,
                _size(count),
            )
        )
    return blocks
