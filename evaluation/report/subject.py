"""The first section of a report that is about one column."""

import numpy as np
import pandas as pd

from bayesmlp.evaluation.plots.explanations import first_outputs, plot_means, split_outputs
from bayesmlp.evaluation.report.findings import MOST_OUTPUTS, Findings, Subject
from bayesmlp.evaluation.report.page import Block, Chart, Table, on_axes

_PARTS = ["mean", "lower", "upper"]


def subject_blocks(fit: Findings) -> list[Block]:
    if (about := fit.subject) is None:
        return []
    effect = f"The {about.contrasts.attrs['meaning']}. {about.contrasts.attrs['basis']}"
    effect += " The reference is the first level, which a pandas Categorical can set."
    effect += " It is a cause only if the study's design makes it so."
    means = (
        f"Adjusted means: {about.means.attrs['meaning']}, with every training row set to each "
        f"value of {about.column} in turn. Their intervals can overlap where a difference is clear."
    )
    if fit.variances is not None:
        means += " They are the means of these groups, and other groups would have other means."
    if about.missed:
        means += (
            f" The {about.missed:,} visits that were missed are predicted, and count in every "
            "effect and mean here. That assumes that they are missing at random."
        )
    blocks = [
        *_tables(about.contrasts, "difference", effect, fit.parts.prob),
        *_tables(about.means, "adjusted mean", means, fit.parts.prob),
    ]
    if about.contrasts_by_visit is None or about.means_by_visit is None:
        return blocks + _charts(about, about.means, fit.parts.percent)
    within = f"at each {about.visit}."
    return [
        *blocks,
        *_charts(about, about.means_by_visit, fit.parts.percent),
        *_tables(about.contrasts_by_visit, "difference", f"The effect {within}", fit.parts.prob),
        *_tables(about.means_by_visit, "adjusted mean", f"The means {within}", fit.parts.prob),
    ]


def _tables(frame: pd.DataFrame, name: str, caption: str, prob: float) -> list[Block]:
    blocks: list[Block] = []
    for output, own in split_outputs(first_outputs(frame, MOST_OUTPUTS)).items():
        table = pd.DataFrame(own[_PARTS].to_numpy(), own.index, [name, "lower", "upper"])
        if own.index.nlevels > 1:
            labels = [f"{value}, at {own.index.names[1]} {visit}" for value, visit in own.index]
            table = table.set_axis(pd.Index(labels, name=own.index.names[0]))
        named = "" if output is None else f" This is for {output}."
        blocks.append(Table(table, named.strip() if blocks else caption + named, prob))
    return blocks


def _charts(about: Subject, means: pd.DataFrame, percent: str) -> list[Block]:
    what = about.means.attrs["meaning"].removeprefix("the ")
    blocks: list[Block] = []
    for output, own in split_outputs(first_outputs(means, MOST_OUTPUTS)).items():
        label = what if output is None else f"{what}: {output}"
        if np.isfinite(own["mean"]).any():
            draw = on_axes(
                plot_means, own, ylabel=label[0].upper() + label[1:], joined=about.is_in_order
            )
            caption = f"Each bar is a {percent} interval."
            blocks.append(Chart("Adjusted means", caption, draw, size=(6.5, 3.4)))
    return blocks
